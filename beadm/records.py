"""What beadm keeps in ZFS user properties. docs/formats.md describes it."""

import json
from typing import NamedTuple

FORMAT_VERSION = 1

# On the dataset that contains the environments.
FORMAT = "beadm:format"
ESPS = "beadm:esps"
HOSTID = "beadm:hostid"
ADOPTING = "beadm:adopting"
KEEP = "beadm:keep"
TIMEOUT = "beadm:timeout"
OF_CONTAINER = (FORMAT, ESPS, HOSTID, ADOPTING, KEEP, TIMEOUT)
DEFAULT_SETTINGS = {KEEP: 5, TIMEOUT: 300}

# On an environment's top dataset, so that they follow a rename and go with a destroy.
INVENTORY = "beadm:inventory"
TRIAL = "beadm:trial"
FAILURE = "beadm:failure"
BOOTED = "beadm:booted"
UNFINISHED = "beadm:unfinished"
AUTOMATIC = "beadm:automatic"
DESCRIPTION = "beadm:description"
CROWDED_OUT = "beadm:crowded-out"
LEFT_BEHIND = "beadm:left-behind"
OF_ENVIRONMENT = (
    *(INVENTORY, TRIAL, FAILURE, BOOTED, UNFINISHED),
    *(AUTOMATIC, DESCRIPTION, CROWDED_OUT, LEFT_BEHIND),
)

# On a snapshot that was taken only to be cloned.
ORIGIN = "beadm:origin"
# These describe one dataset, so its clones and exports do not take them along.
SUITE_PREFIXES = ("beadm:", "lpreserver:", "backup:lpreserver")

ZFSBOOTMENU_ARGUMENTS = "org.zfsbootmenu:commandline"


class Blob(NamedTuple):
    """A kernel or initrd. On an ESP its SHA-256 digest is its name."""

    digest: str = ""
    size: int = 0


class Kernel(NamedTuple):
    version: str
    # Changes whenever one of the files does, so that they need not be read again.
    stamp: str = ""
    image: Blob = Blob()
    initrd: Blob = Blob()
    # Of the zfs module in the initrd, such as 2.3.
    zfs_release: str = ""
    # Whether the initrd watches over a trial.
    is_guarded: bool = False
    fault: str = ""

    @property
    def blobs(self) -> tuple[Blob, Blob]:
        return self.image, self.initrd


class Inventory(NamedTuple):
    """All that the menu needs to know of an environment, so that it need not be mounted."""

    # Newest first.
    kernels: tuple[Kernel, ...] = ()
    # The GRUB_* variables that the menu honours.
    settings: dict[str, str] = {}  # noqa: RUF012
    settings_stamp: str = ""
    fault: str = ""

    def encode(self) -> str:
        kernels = [kernel._asdict() for kernel in self.kernels]
        return json.dumps(self._asdict() | {"kernels": kernels}, separators=(",", ":"))

    @classmethod
    def decode(cls, text: str) -> "Inventory | None":
        """None if it is absent or unreadable: it can always be made again."""
        try:
            fields = json.loads(text)
            kernels = tuple(
                Kernel(**k | {"image": Blob(*k["image"]), "initrd": Blob(*k["initrd"])})
                for k in fields["kernels"]
            )
            return cls(**fields | {"kernels": kernels})
        except (ValueError, TypeError, KeyError):
            return None


class Trial(NamedTuple):
    """A request to boot an environment once."""

    token: str
    # The boot during which it was requested.
    boot_id: str
    seconds: int
    becomes_default: bool
    # What was up when it was requested, and so must come up again.
    expected: tuple[str, ...] = ()

    def encode(self) -> str:
        return json.dumps(self._asdict(), separators=(",", ":"))

    @classmethod
    def decode(cls, text: str) -> "Trial | None":
        try:
            fields = json.loads(text)
            return cls(**fields | {"expected": tuple(fields["expected"])})
        except (ValueError, TypeError, KeyError):
            return None
