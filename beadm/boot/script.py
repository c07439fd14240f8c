"""The pieces of GRUB's script language that all generated files share."""

HOME = "lifeboat"
MENU = f"{HOME}/grub.cfg"
# The same text as MENU, written after it: a power cut cannot damage both.
SPARE_MENU = f"{HOME}/spare.cfg"
GENERATION = f"{HOME}/generation.cfg"
GRUBENV = f"{HOME}/grubenv"
STAGE = f"{HOME}/stage"
TRIAL_SUMS = f"{HOME}/trial.sha256"
OTHERS = f"{HOME}/others.cfg"
KERNELS = f"{HOME}/kernels"
THEME = f"{HOME}/theme"
EFI_LOADER = "EFI/lifeboat"

# An entry that boots without a password, even if GRUB has one.
OPEN = "menuentry --unrestricted"
NOTICE = "# Written by beadm; changes here are lost."


def quoted(text: str) -> str:
    """One word, in which nothing is expanded."""
    if not text.isprintable():
        text = "".join(c if c.isprintable() else " " for c in text)
    return "'" + text.replace("'", "'\\''") + "'"


def indented(lines: list[str]) -> list[str]:
    return ["  " + line for line in lines]


def entry(title: str, identifier: str, body: list[str], kind: str = "menuentry") -> list[str]:
    return [f"{kind} {quoted(title)} --id {quoted(identifier)} {{", *indented(body), "}"]


def stub(serial: str, siblings: list[str]) -> str:
    """What the loader reads first. A disk that missed updates defers to one that did not."""
    lines = [NOTICE, f'search --no-floppy --fs-uuid --set=root --hint="$root" {serial}']
    if siblings:
        lines += [
            "set generation=0",
            f"source /{GENERATION}",
            "set newest=$generation",
            f"for serial in {' '.join(siblings)}; do",
            "  if search --no-floppy --fs-uuid --set=sibling $serial; then",
            f"    source ($sibling)/{GENERATION}",
            '    if [ "$generation" -gt "$newest" ]; then',
            "      set newest=$generation",
            "      set root=$sibling",
            "    fi",
            "  fi",
            "done",
        ]
    lines += [f"source /{MENU}", f'if [ "$menu_is_whole" != yes ]; then source /{SPARE_MENU}; fi']
    return "\n".join(lines) + "\n"
