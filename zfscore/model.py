"""What was observed on a pool, as immutable values."""

from collections.abc import Mapping
from typing import NamedTuple


class Version(NamedTuple):
    """A snapshot, or a bookmark: a point in a dataset's history."""

    dataset: str
    label: str
    guid: int
    # Orders versions within one pool. It means nothing across pools.
    txg: int
    is_bookmark: bool = False

    @property
    def name(self) -> str:
        return f"{self.dataset}{'#' if self.is_bookmark else '@'}{self.label}"


class Dataset(NamedTuple):
    """A file system or volume, with its snapshots and bookmarks oldest first."""

    name: str
    guid: int
    snapshots: tuple[Version, ...] = ()
    bookmarks: tuple[Version, ...] = ()
    # The listed properties that have a value, and those of them set on this very dataset.
    properties: Mapping[str, str] = {}
    local: Mapping[str, str] = {}

    @property
    def is_volume(self) -> bool:
        return self.properties.get("type") == "volume"

    @property
    def origin(self) -> str | None:
        return self.properties.get("origin")

    @property
    def is_encrypted(self) -> bool:
        return "encryptionroot" in self.properties

    @property
    def is_locked(self) -> bool:
        return self.properties.get("keystatus") == "unavailable"

    @property
    def resume_token(self) -> str | None:
        return self.properties.get("receive_resume_token")

    def snapshot(self, label: str) -> Version | None:
        return next((s for s in self.snapshots if s.label == label), None)


class ResumePoint(NamedTuple):
    """A decoded resume token: where an interrupted receive stopped."""

    to_guid: int
    from_guid: int  # 0 for a full stream
    object: int
    offset: int
    received_bytes: int
    send_flags: int


# Datasets by name, parents before their children.
Tree = Mapping[str, Dataset]
