"""Errors that say what happened, why, and what to type next."""

import errno
import os

# From zfs_errno_t in OpenZFS's include/sys/fs/zfs.h, where numbers never change.
IV_SET_MISMATCH = 1035
UNKNOWN_STREAM_FEATURE = 1037
STREAM_TRUNCATED = 1040
LARGE_BLOCK_MISMATCH = 1041

_MEANINGS = {
    IV_SET_MISMATCH: "IV set guid mismatch",
    UNKNOWN_STREAM_FEATURE: "the stream uses a feature that this OpenZFS does not know",
    STREAM_TRUNCATED: "incomplete stream",
    LARGE_BLOCK_MISMATCH: "the stream must use large blocks",
}


class Problem(Exception):
    """Something that a user must hear about. Only the command line prints it."""

    exit_status = 1

    def __init__(self, what: str, why: str = "", try_next: str = "") -> None:
        super().__init__(what, why, try_next)
        self.what = what
        self.why = why
        self.try_next = try_next

    def __str__(self) -> str:
        return " ".join(filter(None, [self.what, self.why, self.try_next]))

    def plainly(self) -> "Problem":
        """Only the words, which can be passed to another process."""
        return Problem(self.what, self.why, self.try_next)

    def as_dict(self) -> dict[str, str]:
        return {"what": self.what, "why": self.why, "try_next": self.try_next}


class ZfsError(Problem):
    """ZFS refused an operation. `code` is an errno or one of the numbers above; 0 if unknown."""

    def __init__(self, what: str, code: int, why: str = "") -> None:
        super().__init__(what, why or f"ZFS says: {describe(code)}.")
        self.code = code


def describe(code: int) -> str:
    return _MEANINGS.get(code) or os.strerror(code)


def why_kept(code: int) -> str:
    """Why a snapshot was not destroyed."""
    reasons = {errno.EBUSY: "it is held or in use", errno.EEXIST: "it has a clone"}
    return reasons.get(code) or describe(code)
