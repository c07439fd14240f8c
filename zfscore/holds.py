"""The names that tell the suite's holds and bookmarks from everyone else's."""

_PREFIX = "lpreserver-"


def tag_for(target_id: str) -> str:
    """The hold tag of a replication target. Its bookmarks start with the tag and a hyphen."""
    return _PREFIX + target_id


def lock_for(tag: str) -> str:
    """The lock that a replication has while it runs. Without it, its holds are idle."""
    return f"route-{tag.removeprefix(_PREFIX)}"


def bookmark_prefix(target_id: str, container_guid: int) -> str:
    """Backup disks that take turns under one pool name each need their own chain."""
    return f"{tag_for(target_id)}-{container_guid & 0xFFFF:04x}-"


def is_ours(tag: str) -> bool:
    return tag.startswith(_PREFIX)


def is_bookmark_of(label: str, target_id: str) -> bool:
    return label.startswith(tag_for(target_id) + "-")
