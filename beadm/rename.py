"""Renaming an environment, the running one included."""

from beadm import marks, records
from beadm.boot.publish import publish
from beadm.model import Environment, System, check_new_name
from beadm.session import claimed, reversible
from zfscore import lzc
from zfscore.errors import Problem


def rename(system: System, environment: Environment, name: str) -> list[Problem]:
    dataset = check_new_name(system, name, environment)
    with claimed(environment), reversible(system) as undo:
        marks.set_marks(environment, {records.AUTOMATIC: ""}, undo)
        # The only menu that is right both before and after the rename.
        publish(system.container.name, by_bootfs=True)
        lzc.rename(environment.dataset, dataset)
    try:
        return publish(system.container.name)
    except Problem as problem:
        problem.what = f"The environment was renamed, but: {problem.what}"
        raise
