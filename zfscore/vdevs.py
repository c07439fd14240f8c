"""A pool's tree of devices, with their states."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from zfscore import libzfs

# From vdev_state_t, vdev_stat_t and pool_scan_stat_t in OpenZFS's include/sys/fs/zfs.h.
_STATES = {2: "OFFLINE", 3: "REMOVED", 4: "UNAVAIL", 5: "FAULTED", 6: "DEGRADED", 7: "ONLINE"}
_STATE, _ALLOCATED, _SIZE, _REPLACEABLE_SIZE, _ERRORS = 1, 3, 4, 6, slice(20, 23)
_SCAN_START, _SCAN_END, _SCAN_PAUSE = 2, 3, 11
_SCAN_KIND, _SCAN_STATE, _TO_EXAMINE, _SKIPPED, _SCAN_ERRORS, _ISSUED = 0, 1, 4, 6, 8, 14
_SCRUB, _RESILVER, _SCANNING, _FINISHED = 1, 2, 1, 2
ERROR_KINDS = ("read", "write", "checksum")


class Vdev(NamedTuple):
    guid: int
    # disk, file, mirror, raidz, draid, replacing or spare.
    kind: str
    # A path, or a group's name such as `mirror-0`.
    name: str
    state: str
    # data, log, special, dedup, cache or spare.
    role: str
    ashift: int
    # What a device that takes its place must have.
    least_size: int
    # Whether ZFS itself has partitioned the disk.
    is_whole_disk: bool
    # Whether it has yet to get all of its data.
    is_behind: bool
    children: tuple["Vdev", ...]
    # One count for each of ERROR_KINDS.
    errors: tuple[int, ...] = (0, 0, 0)
    allocated: int = 0
    size: int = 0

    @property
    def is_working(self) -> bool:
        return self.state in ("ONLINE", "DEGRADED")

    def leaves(self) -> Iterator["Vdev"]:
        if not self.children:
            yield self
        for child in self.children:
            yield from child.leaves()


class Scan(NamedTuple):
    """ZFS remembers only the last one, so after a resilver both times are 0."""

    is_running: bool = False
    scrub_started: int = 0
    scrub_finished: int = 0


class Topology(NamedTuple):
    name: str
    guid: int
    tops: list[Vdev]
    # The bytes that a running resilver has done, and their total.
    resilver: tuple[int, int] | None
    resilver_errors: int
    scan: Scan = Scan()
    # The blocks that no disk has a good copy of.
    data_errors: int = 0

    def leaves(self) -> list[Vdev]:
        return [leaf for top in self.tops for leaf in top.leaves()]

    def ailments(self) -> dict[str, str]:
        """What is wrong with each disk, and under the pool's name with its data."""
        found = {}
        for disk in self.leaves():
            counts = zip(disk.errors, ERROR_KINDS, strict=True)
            errors = ", ".join(f"{n} {kind} error{'s' * (n > 1)}" for n, kind in counts if n)
            if disk.state != "ONLINE" or errors:
                fault = f"has {errors}" if disk.state == "ONLINE" else f"is {disk.state}"
                found[disk.name] = f"The disk {disk.name} of {self.name} {fault}."
        if self.data_errors:
            found[self.name] = f"{self.name} has lost data that no disk has a good copy of."
        return found

    def top_of(self, leaf: Vdev) -> Vdev:
        return next(top for top in self.tops if leaf in top.leaves())


def read_topology(pool: str) -> Topology:
    config = libzfs.pool_config(pool)
    root = config["vdev_tree"]
    tops = [
        _vdev(child, "log" if child.get("is_log") else child.get("alloc_bias", "data"), child)
        for child in root["children"]
        if child["type"] not in ("hole", "indirect")
    ]
    tops += [_vdev(child, "cache", child) for child in root.get("l2cache", ())]
    tops += [_vdev(child, "spare", child) for child in root.get("spares", ())]
    scan = root.get("scan_stats") or [0] * (_ISSUED + 1)
    is_resilver = scan[_SCAN_KIND] == _RESILVER
    progress = (scan[_ISSUED], scan[_TO_EXAMINE] - scan[_SKIPPED])
    is_running = is_resilver and scan[_SCAN_STATE] == _SCANNING
    errors = scan[_SCAN_ERRORS] * is_resilver
    resilver, lost = progress if is_running else None, config.get("error_count", 0)
    return Topology(pool, config["pool_guid"], tops, resilver, errors, _scan(scan), lost)


def _scan(stats: list[int]) -> Scan:
    is_scrub = stats[_SCAN_KIND] == _SCRUB
    return Scan(
        stats[_SCAN_STATE] == _SCANNING and not (is_scrub and stats[_SCAN_PAUSE]),
        stats[_SCAN_START] * is_scrub,
        stats[_SCAN_END] * (is_scrub and stats[_SCAN_STATE] == _FINISHED),
    )


def _vdev(config: dict[str, Any], role: str, top: dict[str, Any]) -> Vdev:
    stats = config["vdev_stats"]
    is_offline = "offline" in config
    return Vdev(
        config["guid"],
        config["type"],
        config.get("path") or f"{config['type']}{config.get('nparity', '')}-{config['id']}",
        "OFFLINE" if is_offline else _STATES.get(stats[_STATE], "UNAVAIL"),
        role,
        top.get("ashift", 0),
        stats[_REPLACEABLE_SIZE],
        bool(config.get("whole_disk")),
        "resilver_txg" in config,
        tuple(_vdev(child, role, top) for child in config.get("children", ())),
        tuple(stats[_ERRORS]),
        stats[_ALLOCATED],
        stats[_SIZE],
    )
