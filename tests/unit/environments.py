"""Boot environments as plain data."""

from beadm import records
from beadm.model import Environment, System
from beadm.records import Blob, Inventory, Kernel
from zfscore.model import Dataset

MIB = 1 << 20


def kernel(version="6.12.1", files="a", **fields):
    image, initrd = Blob(f"image-{version}", 12 * MIB), Blob(f"initrd-{version}-{files}", 60 * MIB)
    return Kernel(version, "", image, initrd, "2.3", True)._replace(**fields)


def environment(name, age=0, kernels=None, settings=None, marks=None, trial=None, origin=None):
    properties = {"creation": str(1_800_000_000 - age), "createtxg": str(10_000 - age)}
    properties |= {"mountpoint": "/"} | ({"origin": origin} if origin else {})
    top = Dataset(f"tank/ROOT/{name}", age, properties=properties, local=marks or {})
    return Environment((top,), Inventory(tuple(kernels or [kernel()]), settings or {}), trial)


def system(*environments, default="default", running="default"):
    container = Dataset("tank/ROOT", 1, local={records.FORMAT: "1", records.HOSTID: "0badcafe"})
    return System(
        container,
        tuple(sorted(environments, key=lambda e: e.age_order)),
        {"bootfs": f"tank/ROOT/{default}", "guid": "777"},
        root=f"tank/ROOT/{running}",
    )
