"""When a snapshot is ordered."""

import pytest

from tests.simulation.model.world import World


def test_a_quick_recovery_gets_a_snapshot_although_the_loss_has_just_ordered_one():
    world = World.healthy(slots=1)
    world.terminate("a", lose_volume=True)
    world.run_until_held("quorum-lost")
    world.recover()
    world.run_until_healthy()
    world.run(5)
    assert world.bucket.snapshots[-1].cluster_id == world.ledger.etcd["main"].cluster_id


def recover_from_a_total_loss(*, named=False, **options):
    """Returns once the restored member serves."""
    world = World.healthy(**options)
    world.write()
    world.run_until(lambda: world.bucket.snapshots, 3600)
    world.terminate("a", "b", "c", lose_volume=True)
    world.run(60)
    world.calls.clear()
    world.recover(world.bucket.snapshots[-1].key if named else None)
    world.run_until(lambda: world.steps("etcd.AddLearner"))
    return world


def has_its_own(world):
    return world.bucket.snapshots[-1].cluster_id == world.ledger.etcd["main"].cluster_id


def test_a_recovered_clusters_first_snapshot_follows_its_learners():
    world = recover_from_a_total_loss()
    world.run_until(lambda: len(world.steps("etcd.AddLearner")) > 1)
    assert not world.steps("snapshots.start")
    world.run_until_healthy()
    assert world.run(5, lambda: has_its_own(world))


def test_it_does_not_wait_long_for_a_learner_that_never_answers():
    world = recover_from_a_total_loss(config={"timers": {"alert_after": "30m"}})
    founder = next(s.holder for s in world.ledger.etcd["main"].seats.values() if s.ran_on)
    world.hide(*(i for i in world.ledger.instances if i != founder and not world.ec2.is_gone(i)))
    assert world.run(130, lambda: has_its_own(world))
    assert not world.steps("etcd.PromoteLearner")


@pytest.mark.parametrize(
    "why", [{"named": True}, {"config": {"snapshots": {"continuous": True}}}], ids=["named", "log"]
)
def test_it_comes_first_after_a_way_back_and_where_changes_follow_it(why):
    world = recover_from_a_total_loss(**why)
    assert world.ledger.etcd["main"].unsaved_since is None
    world.run_until(lambda: world.steps("snapshots.start"))
    assert not world.steps("etcd.PromoteLearner")
