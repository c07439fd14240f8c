"""The disk blocks and their partition lines."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from pc_sysinstall.config.lines import Line, Remarks
from pc_sysinstall.config.model import DiskSpec, MountSpec, PartSpec, VdevSpec
from pc_sysinstall.config.values import Scope, choice, matching

_PART = re.compile(r"(\S+)\s+(\S+)\s+(.+?)(?:\s+\(([^()=]*)\))?")
_MOUNT = re.compile(r"\s*(/[^\s,()]*)\s*(?:\(([^()]*)\))?\s*(?:,|\Z)")
_PATH = matching(r"/|(/(?!\.\.?(/|$))[\w.:-]+)+/?", "a path of letters, digits and - _ . :")
_DEVICE = matching(r"[\w/][\w/.:+@#=-]*", "a device")
_SHAPES = {"mirror": "mirror", "raidz": "raidz1", "stripe": "", "disk": ""}
_SHAPES |= {f"raidz{parity}": f"raidz{parity}" for parity in (1, 2, 3)}
_ROLES = ("log", "cache", "spare")
_FEWEST_DISKS = {"": 1, "mirror": 2, "raidz1": 2, "raidz2": 3, "raidz3": 4}


def parse_disks(lines: Sequence[Line], remarks: Remarks) -> tuple[DiskSpec, ...]:
    blocks = dict(_blocks([line for line in lines if not _is_of_parts(line)], remarks))
    parts: dict[str, list[tuple[Line, Line | None]]] = {index: [] for index in blocks}
    uncommitted = None
    for previous, line, following in zip([None, *lines], lines, [*lines[1:], None], strict=False):
        if line.key == "commitDiskLabel":
            uncommitted = None
        elif line.key == "encpass" and (not previous or previous.key != "disk0-part"):
            remarks.error(line.number, "encpass must directly follow the partition it is for")
        elif line.key == "disk0-part" and line.which not in blocks:
            remarks.error(line.number, f"there is no disk{line.which}")
        elif line.key == "disk0-part":
            uncommitted = line
            parts[line.which].append(
                (line, following if following and following.key == "encpass" else None)
            )
    if uncommitted:
        remarks.error(uncommitted.number, "commitDiskLabel must follow the last partition")
    return tuple(_disk(index, blocks[index], parts[index]) for index in blocks)


def _is_of_parts(line: Line) -> bool:
    return line.key in ("disk0-part", "encpass", "commitDiskLabel")


def _blocks(lines: Sequence[Line], remarks: Remarks) -> Iterator[tuple[str, Scope]]:
    starts = [position for position, line in enumerate(lines) if line.key == "disk0"]
    for stray in lines[: starts[0] if starts else None]:
        remarks.error(stray.number, f"{stray.key} must follow a disk0=DEVICE line")
    seen = set()
    for start, end in zip(starts, [*starts[1:], None], strict=False):
        head, block = lines[start], lines[start:end]
        if head.which in seen:
            remarks.error(head.number, f"disk{head.which} is defined twice")
        if not head.value:
            remarks.error(head.number, f"disk{head.which} names no device")
        if block[-1].key != "commitDiskPart":
            remarks.error(
                head.number, f"the block of disk{head.which} must end with commitDiskPart"
            )
        seen.add(head.which)
        yield head.which, Scope(block, remarks)


def _disk(index: str, block: Scope, lines: list[tuple[Line, Line | None]]) -> DiskSpec:
    remarks, number = block.remarks, block.number("disk0", index)
    device, twin = block.get("disk0", _DEVICE, "", index), block.get("mirror", _DEVICE, "")
    if block.get("partition", str.lower, "") != "all":
        remarks.error(
            block.number("partition") or number,
            "only partition=all is supported, which erases the whole disk",
        )
    if block.get("partscheme", choice("gpt", "mbr"), "gpt") == "mbr":
        remarks.warn(block.number("partscheme"), "GPT is used, which boots under BIOS too")
    if block.get("bootManager", choice("grub", "none", "bsd", "grub-slice"), "") in (
        "bsd",
        "grub-slice",
    ):
        remarks.warn(block.number("bootManager"), "GRUB is used, on every disk of the root pool")
    if not lines:
        remarks.error(number, f"disk{index} has no disk{index}-part line")

    parts = []
    for line, encpass in lines:
        if part := remarks.convert(line, lambda text: _part(text, device, twin)):
            parts.append(_with_passphrase(replace(part, line=line.number), encpass, remarks))
    for extra in [part for part in parts if not part.size_mib][1:]:
        remarks.error(extra.line, "only one partition of a disk can have size 0")
    return DiskSpec(number, device, tuple(parts))


def _with_passphrase(part: PartSpec, encpass: Line | None, remarks: Remarks) -> PartSpec:
    if part.is_encrypted and not part.is_swap:
        if not encpass:
            remarks.error(part.line, "ZFS.eli needs encpass=PASSPHRASE on the next line")
        elif not 8 <= len(encpass.value.encode()) <= 512:
            remarks.error(encpass.number, "ZFS needs a passphrase of 8 to 512 bytes")
        return replace(part, passphrase=encpass.value if encpass else "")
    if encpass and part.is_encrypted:
        remarks.warn(encpass.number, "encpass is ignored: swap gets a new random key at each boot")
    elif encpass:
        remarks.error(encpass.number, "the partition above is not encrypted; its type needs .eli")
    return part


def _part(text: str, device: str, twin: str) -> PartSpec:
    if not (match := _PART.fullmatch(text)):
        raise ValueError("expected TYPE SIZE MOUNTS [(VDEVS)]")
    kind, size, mounts, vdevs = match[1].upper(), match[2], match[3], match[4] or ""
    if kind.startswith("UFS"):
        raise ValueError("Linux cannot run from UFS; use ZFS")
    if kind not in ("ZFS", "ZFS.ELI", "SWAP", "SWAP.ELI"):
        raise ValueError(f"the type '{match[1][:20]}' is none of ZFS, ZFS.eli, SWAP, SWAP.eli")
    matching(r"\d{1,12}", "a size in MB")(size)
    part = PartSpec(0, kind.startswith("SWAP"), kind.endswith(".ELI"), int(size))
    if part.is_swap:
        if mounts.lower() != "none" or vdevs:
            raise ValueError("expected SWAP SIZE none")
        return part
    if twin and vdevs:
        raise ValueError("this disk has a mirror= key, so the line cannot name disks too")
    vdevs = f"mirror: {twin}" if twin else vdevs
    return replace(part, mounts=tuple(parse_mounts(mounts)), vdevs=_vdevs(device, vdevs))


def parse_mounts(text: str) -> Iterator[MountSpec]:
    position = 0
    while position < len(text):
        if not (match := _MOUNT.match(text, position)):
            raise ValueError(f"expected /PATH(PROP=VALUE|...) at '{text[position:][:40]}'")
        position, properties = match.end(), {}
        for item in filter(str.strip, (match[2] or "").split("|")):
            key, _, value = map(str.strip, item.partition("="))
            if not key or not value:
                raise ValueError(f"'{item[:40]}' is not PROP=VALUE")
            properties[key.lower()] = value
        yield MountSpec(_PATH(match[1]).rstrip("/") or "/", properties)


def _vdevs(device: str, text: str) -> tuple[VdevSpec, ...]:
    groups = [VdevSpec("", "", (device,))]
    # A colon ends a keyword, but is also part of names in /dev/disk/by-path.
    words = re.sub(r"(?i)(?<![^\s,])([a-z]+[123]?)\s*:", r"\1 ", text).replace(",", " ").split()
    for position, word in enumerate(words):
        keyword, last = word.lower(), groups[-1]
        if keyword == "file":
            raise ValueError("a pool on files cannot be imported at boot")
        if keyword in _ROLES:
            groups.append(VdevSpec(keyword, "", ()))
        elif keyword not in _SHAPES:
            groups[-1] = replace(last, disks=(*last.disks, _DEVICE(word)))
        elif position == 0 or not last.disks:
            groups[-1] = replace(last, shape=_SHAPES[keyword])
        else:
            groups.append(VdevSpec(last.role, _SHAPES[keyword], ()))
    for group in groups:
        if len(group.disks) < _FEWEST_DISKS[group.shape]:
            name = group.shape or group.role or "stripe"
            raise ValueError(f"{name} needs at least {_FEWEST_DISKS[group.shape]} disks in all")
        if group.shape and group.role and (group.role, group.shape) != ("log", "mirror"):
            raise ValueError(f"{group.role} devices cannot be a {group.shape}")
    data = [group for group in groups if not group.role]
    if len({(group.shape, group.shape and len(group.disks)) for group in data}) > 1:
        raise ValueError("all of a pool's groups must have the same kind and number of disks")
    return tuple(groups)
