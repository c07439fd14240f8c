"""What can be asked of a target. Arguments and results are plain data, fit for the wire."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, Self

from lpreserver.replication.stream import Stream
from zfscore.errors import Problem


class LinkLost(Problem):
    """The target could not be reached, or went away. Trying again may help."""


class Delivery(NamedTuple):
    """Where and how one stream is to be received."""

    snapshot: str
    origin: str | None
    properties: Mapping[str, str]
    force: bool


class Shipment(NamedTuple):
    """One stream that a target is to send."""

    snapshot: str
    base: str | None
    flags: int
    # To carry on where an interrupted receive has stopped.
    token: str | None


class Listing(NamedTuple):
    """Unparsed output, so that one parser serves every transport."""

    container: str
    datasets: str
    versions: str
    user: str
    groups: str
    # Empty for root, who needs no delegation.
    delegation: str


class Inventory(NamedTuple):
    """Like `Listing`, but with what a restore needs."""

    container: str
    datasets: str
    snapshots: str
    # Who is logged in, if that account may not read the backup.
    barred: str


class Target(ABC):
    transport: str
    # Whether the far side refuses all that would destroy or replace something.
    is_append_only = False
    # How many datasets to work on at once.
    width = 64

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:  # noqa: B027
        """Ends all connections."""

    def interrupt(self) -> None:  # noqa: B027
        """Makes whatever waits for the far side fail. Safe from any thread."""

    @abstractmethod
    def listing(self, root: str, only: Sequence[str] = ()) -> Listing:
        """Given `only` some snapshots, it may omit the others, all below `root`, and rights."""

    @abstractmethod
    def inventory(self, root: str) -> Inventory: ...

    @abstractmethod
    def replicas(self) -> list[str]:
        """The top replica of every source."""

    @abstractmethod
    def send(self, shipment: Shipment, receive: Callable[[int], None]) -> None:
        """`receive` gets a descriptor, from which it must read exactly one stream."""

    @abstractmethod
    def read_back(self, snapshots: Sequence[str], flags: int) -> dict[str, str]:
        """Reads every block of a dataset's snapshots, given oldest first. Returns the failures."""

    @abstractmethod
    def pool_properties(self, pool: str) -> str: ...

    @abstractmethod
    def read_values(self, name: str, keys: Sequence[str]) -> list[str]: ...

    @abstractmethod
    def receive(self, delivery: Delivery, stream: Stream) -> None: ...

    @abstractmethod
    def abort_receive(self, dataset: str) -> None: ...

    @abstractmethod
    def create(self, dataset: str, properties: Mapping[str, str]) -> None: ...

    @abstractmethod
    def set_properties(self, changes: Mapping[str, Mapping[str, str]]) -> None: ...

    @abstractmethod
    def clear_property(self, dataset: str, key: str) -> None: ...

    @abstractmethod
    def rename(self, dataset: str, new_name: str) -> None: ...

    @abstractmethod
    def promote(self, dataset: str) -> None: ...

    @abstractmethod
    def rollback(self, snapshot: str) -> None:
        """Also destroys the later snapshots."""

    @abstractmethod
    def destroy_snapshots(self, snapshots: Sequence[str]) -> dict[str, str]:
        """Destroys what it can, and returns why each of the others stays."""

    @abstractmethod
    def destroy(self, dataset: str) -> None:
        """Destroys a dataset that has no children and no snapshots."""

    @abstractmethod
    def write_properties_file(self, root: str, text: str) -> None:
        """Does nothing for an account without a home directory that it can write."""


def properties_file_name(root: str) -> str:
    return ".lp-props-" + root.replace("/", "#")
