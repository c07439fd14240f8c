"""Seeded random histories on real pools, which also checks what the planner assumes about ZFS."""

import random
from itertools import count

import pytest

pytestmark = pytest.mark.full


def random_change(scene, chance, number):
    datasets = [scene.source + name for name in scene.datasets(scene.source)]
    snapshots = [scene.source + name for name in scene.snapshots(scene.source)]
    dataset, snapshot = chance.choice(datasets), chance.choice(snapshots)
    child, new = chance.choice(datasets[1:] or ["none"]), f"{dataset}/{chance.choice('abc')}"
    return chance.choice(
        [
            f"zfs create {new}",
            f"zfs clone {snapshot} {new}",
            f"zfs clone {snapshot} {new} && zfs promote {new}",
            f"zfs promote {dataset}",
            f"zfs rename {child} {new}",
            f"zfs destroy -r {child}",
            f"zfs destroy {snapshot}" if len(snapshots) > 3 else "true",
            f"zfs rollback -r {snapshot}",
            f"fill {dataset} 10K; zfs snapshot {dataset}@{number}",
        ]
    )


@pytest.mark.parametrize(
    ("seed", "transport", "rights"), [(1, "plain", "minimal"), (2, "agent", "full")]
)
def test_every_snapshot_arrives_and_none_leaves(scene, seed, transport, rights):
    chance, numbers, arrived = random.Random(seed), count(), set()
    scene.connect(transport, rights)
    scene.sh("zfs snapshot $S@start")
    for _ in range(12):
        for _ in range(5):
            # ZFS refuses some of these changes, which is as good as any other history.
            scene.sh(f"({random_change(scene, chance, next(numbers))}) || true")
        label = next(numbers)
        scene.sh(
            f"""
            zfs snapshot -r $S@{label}
            lpreserver replicate run $S || lpreserver replicate resolve $S --keep-aside
            """
        )
        on_target = set(scene.snapshots(scene.replica).values())
        source = scene.snapshots(scene.source)
        assert arrived | {source[n] for n in source if n.endswith(f"@{label}")} <= on_target
        assert scene.held() == []
        assert len(scene.bookmarks()) <= len(scene.datasets(scene.source))
        arrived = on_target
