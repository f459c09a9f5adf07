"""The snapshot function itself, on the model's members."""

import pytest

from requorum.model.orders import SnapshotOrder
from requorum.model.snapshots import Snapshot
from requorum.workflows.snapshot import snapshot
from tests.simulation.model.invocation import Invocation
from tests.simulation.model.world import World
from tests.simulation.test_differing_data import corrupt, followers

ONLY_THE_NEWEST = {"snapshots": {"keep": {"hours": 0, "days": 1, "weeks": 0}}}


class Shelf:
    """The source and the archive. A snapshot's content is its member's flaw."""

    def __init__(self, world):
        self.world, self.flaws, self.wakes = world, {}, []
        world.sweeps = False

    def stream(self, spec, target, cluster_id, timeout):
        yield self.world.rafts["main"].processes[target.instance_id].log.flaw

    def list(self, cluster, etcd):
        return tuple(reversed(self.flaws))

    def save(self, cluster, etcd, member, at, pieces, unchecked=False):
        saved = Snapshot(
            key=f"{at}", etcd=etcd, at=at, cluster_id=member.cluster_id, revision=member.revision,
            raft_term=1, raft_index=1, version=member.version, size=544, unchecked=unchecked,
        )  # fmt: skip
        (self.flaws[saved],) = pieces
        return saved

    def delete(self, old):
        del self.flaws[old]

    def take(self, within=10):
        run = Invocation(self.world, self.world.clock.now + 900)
        arguments = (self, self, SnapshotOrder(cluster="prod"), run.deadline, self.wakes.append)
        self.world.clock.spawn(lambda: snapshot(run.ports(), *arguments))
        self.world.run(within)


def test_a_snapshot_avoids_a_member_that_no_sweep_has_found_yet_and_wakes_a_repair():
    world = World.healthy(config=ONLY_THE_NEWEST)
    shelf = Shelf(world)
    shelf.take()
    shelf.take()
    assert (len(shelf.flaws), shelf.wakes) == (1, [])
    members = world.member_ids()
    first = min(set(members) - {world.leader()}, key=members.get)
    corrupt(world, first)
    shelf.take()
    assert list(shelf.flaws.values()) == [None, None]
    (wake,) = shelf.wakes
    world.wake(request_id=wake.request_id)
    world.run_until_held("data-differs", within=10)


def test_a_snapshot_that_could_not_be_checked_is_taken_and_displaces_only_its_like():
    world = World.healthy(config=ONLY_THE_NEWEST)
    shelf = Shelf(world)
    shelf.take()
    world.inject("fail", "etcd.digest", times=10**6)
    shelf.take()
    shelf.take()
    assert [each.unchecked for each in shelf.flaws] == [False, True]
    assert world.entries("snapshot")[-1].text.count("i-") == 3


def uncached(seconds, **shape):
    """8 GB, on members that read it from the disk."""
    world = World.healthy(**shape)
    raft = world.rafts["main"]
    raft.db_size, raft.hashing = 8 * 10**9, seconds
    return world, Shelf(world), raft.hashed


@pytest.mark.parametrize(("seconds", "asked"), [(4, 3), (110, 2), (180, 2)])
def test_a_slow_majority_is_waited_for_and_then_spares_the_leader(seconds, asked):
    world, shelf, hashed = uncached(seconds)
    began = world.clock.now
    shelf.take(within=900)
    (taken,) = shelf.flaws
    assert (taken.unchecked, len(hashed)) == (False, asked)
    assert taken.at - began < 900 / 2


def test_a_hash_that_does_not_end_leaves_time_for_the_upload_and_is_named():
    world, shelf, hashed = uncached(2000)
    began = world.clock.now
    shelf.take(within=900)
    (taken,), ((slow, _, _),) = shelf.flaws, hashed
    assert taken.unchecked and taken.at - began < 900 / 2
    assert f"{slow.place}: no answer in time" in world.entries("snapshot")[-1].text


def test_time_is_kept_to_confirm_a_difference_between_slow_members():
    world, shelf, _ = uncached(80)
    corrupt(world, followers(world)[0])
    shelf.take(within=900)
    assert (shelf.flaws, len(shelf.wakes)) == ({}, 1)


@pytest.mark.parametrize("odd", ["leader", "follower"])
def test_a_quick_leader_is_heard_after_two_slow_followers(odd):
    world, shelf, _ = uncached(85)
    world.rafts["main"].own_hashing[world.instance_id(world.leader())] = 4
    corrupt(world, world.leader() if odd == "leader" else followers(world)[0])
    shelf.take(within=900)
    ((taken, flaw),) = shelf.flaws.items()
    assert (taken.unchecked, flaw, len(shelf.wakes)) == (False, None, 1)


def test_a_majority_is_not_lost_to_a_difference_that_comes_too_late_to_confirm():
    world, shelf, _ = uncached(60, slots=5)
    corrupt(world, world.leader())
    shelf.take(within=900)
    ((taken, flaw),) = shelf.flaws.items()
    assert (taken.unchecked, flaw) == (False, None)


def test_a_difference_that_no_time_is_left_to_confirm_is_named():
    world, shelf, _ = uncached(160)
    corrupt(world, followers(world)[0])
    shelf.take(within=900)
    assert [taken.unchecked for taken in shelf.flaws] == [True]
    assert "a difference was seen once" in world.entries("snapshot")[-1].text
