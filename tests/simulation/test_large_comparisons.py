"""Comparing a database that is so large that a member stands still while it hashes."""

from itertools import count, pairwise
from types import SimpleNamespace

import pytest

from requorum.model.holds import HoldCode
from requorum.planning.draft import Draft
from requorum.workflows.observe import Observer
from requorum.workflows.rehearsing import witness
from tests.simulation.model.invocation import Invocation
from tests.simulation.model.world import World
from tests.simulation.test_differing_data import corrupt, followers, marked


def hashes(world):
    return sum(name == "etcd.digest" for _, name, _ in world.calls)


def test_a_large_database_is_compared_on_a_slower_timer_that_writes_nothing():
    world = World.healthy()
    world.rafts["main"].db_size = 1 << 30
    revision = world.table.stored.revision
    world.run(3 * 16 * 60)
    assert 3 * 3 <= hashes(world) <= 3 * 6
    assert world.table.stored.revision == revision
    corrupt(world, followers(world)[0])
    world.run_until_held(HoldCode.DATA_DIFFERS, within=17 * 60)


@pytest.mark.parametrize("prompt", ["a restart", "a repair"])
def test_a_large_database_is_compared_at_once_after(prompt):
    world = World.healthy()
    world.rafts["main"].db_size = 4 << 30
    world.run_until(lambda: hashes(world), within=33 * 60)
    world.run(100)
    odd = followers(world)[0]
    corrupt(world, odd)
    if prompt == "a restart":
        world.reboot(odd, seconds=70)
    else:
        world.wake(request_id="asked")
    world.run_until_held(HoldCode.DATA_DIFFERS, within=200)


def large(**shape):
    """Just after its turn, so that no timer compares it for half an hour."""
    world = World.healthy(**shape)
    world.rafts["main"].db_size, world.rafts["main"].catch_up = 4 << 30, 55
    world.run_until(lambda: hashes(world), within=33 * 60)
    world.run(100)
    return world


def await_a_learner(world):
    world.run_until(lambda: any(s.learner for s in world.ledger.etcd["main"].seats.values()), 600)


@pytest.mark.parametrize("mode", ["managed", "remove-only"])
def test_the_voters_are_not_hashed_again_and_again_while_one_sends_its_database(mode):
    world = large(mode=mode)
    raft = world.rafts["main"]
    world.terminate(min(raft.processes.keys() - {raft.leader().place}), lose_volume=True)
    await_a_learner(world)
    before = hashes(world)

    world.run(40)
    assert hashes(world) <= before + 2 * 2
    before = hashes(world)
    world.run_until_healthy()
    world.run(20)
    assert hashes(world) >= before + 3


# Nine are all the rounds of one comparison.
@pytest.mark.parametrize("failures", [0, 9])
def test_the_voters_are_compared_before_a_joiner_that_copies_one_is_promoted(failures):
    world = large()
    wrong = world.leader()
    corrupt(world, wrong)
    if failures:
        world.inject("fail", "etcd.digest", times=failures)
    world.scale(5)
    await_a_learner(world)

    world.run_until_held(HoldCode.DATA_DIFFERS, within=45)
    assert marked(world) == {wrong}


def slow_to_hash(seconds, **shape):
    world = large(**shape)
    world.rafts["main"].hashing = seconds
    return world, world.rafts["main"].hashed


@pytest.mark.parametrize("seconds", [4, 25])
@pytest.mark.parametrize("mode", ["managed", "remove-only"])
def test_large_members_hash_in_turn_and_nobody_hears_of_it(mode, seconds):
    world, hashed = slow_to_hash(seconds, mode=mode)
    told = len(world.announcements)
    world.run(33 * 60)
    assert len(hashed) == 3
    assert all(one[2] <= later[1] for one, later in pairwise(hashed))
    assert hashed[-1][0] is world.rafts["main"].leader()
    assert (world.announcements[told:], world.steps()) == ([], [])


@pytest.mark.parametrize("seconds", [64, 200])
def test_a_hash_that_outlasts_its_call_brings_on_no_other(seconds):
    world, hashed = slow_to_hash(seconds)
    world.run(50 * 60)
    assert (len(hashed), world.holds) == (1, set())


def test_nor_does_it_while_a_hold_ends_every_run_early():
    world = large()
    corrupt(world, followers(world)[0])
    world.wake(request_id="asked")
    world.run_until_held(HoldCode.DATA_DIFFERS)
    world.rafts["main"].hashing = 40
    world.run(50 * 60)
    assert len(world.rafts["main"].hashed) == 1


@pytest.mark.parametrize("slots", [3, 5])
def test_members_that_hash_in_turn_have_time_to_confirm_a_difference(slots):
    world, _ = slow_to_hash(25, slots=slots)
    odd = world.leader()
    corrupt(world, odd)
    world.wake(request_id="asked")
    world.run_until_held(HoldCode.DATA_DIFFERS, within=slots * 55)
    assert marked(world) == {odd}


def test_a_compaction_between_two_members_hashes_does_not_undo_a_difference():
    world = large()
    odd, digest, asked = followers(world)[0], world.etcd.digest, count(1)
    corrupt(world, odd)
    # The leader, which hashes last, is the first to have it in the second round.
    world.etcd.digest = lambda *given: digest(*given).but(compacted=int(next(asked) >= 6))
    world.wake(request_id="asked")
    world.run_until_held(HoldCode.DATA_DIFFERS, within=20)
    assert marked(world) == {odd}


def test_kubernetes_is_looked_at_while_the_members_hash():
    world, hashed = slow_to_hash(25, mode="kubeadm")
    world.run_until(lambda: hashed, within=33 * 60)
    before = len(world.calls)
    world.wake()
    world.run(10)
    assert "kubernetes.view" in [name for _, name, _ in world.calls[before:]]


def test_a_rehearsal_too_has_large_members_hash_in_turn():
    world, hashed = slow_to_hash(4)
    ports, found = Invocation(world, world.clock.now + 120).ports(), []

    def ask():
        state = Draft(world.file, Observer(ports, world.file).observe(), world.clock.now)
        member = next(iter(state.roster("main").answers.values()))
        backup = SimpleNamespace(etcd="main", **vars(member))
        found.append(witness(ports, state, backup))

    world.clock.spawn(ask)
    world.run_until(lambda: found)
    assert found[0] and len(hashed) == 3
    assert all(one[2] <= later[1] for one, later in pairwise(hashed))


def test_a_member_that_is_lost_during_a_comparison_is_compared_when_it_is_back():
    world, hashed = slow_to_hash(4)
    world.run_until(lambda: len(hashed) == 3, within=33 * 60)
    odd = followers(world)[0]
    corrupt(world, odd)
    world.terminate(odd)
    world.run_until_held(HoldCode.DATA_DIFFERS, within=300)
    assert marked(world) == {odd}


def found_during_a_pause():
    world = World.healthy()
    world.rafts["main"].db_size = 1 << 30
    world.pause()
    corrupt(world, followers(world)[0])
    world.run_until_held(HoldCode.DATA_DIFFERS, within=17 * 60)
    world.run(100)
    return world


def test_a_difference_that_is_found_during_a_pause_is_announced_once_and_costs_no_more_hashes():
    world = found_during_a_pause()
    before = hashes(world)
    world.run(600)
    assert (len(world.entries("hold")), world.entries("cleared")) == (1, [])
    assert hashes(world) == before

    world.resume()
    world.run(10)
    assert (world.holds, marked(world)) == ({HoldCode.DATA_DIFFERS}, {followers(world)[0]})


def test_its_hold_is_in_every_plan_and_outlasts_a_comparison_without_that_member():
    world = found_during_a_pause()
    before, odd = hashes(world), followers(world)[0]
    assert [hold.subject for hold in world.plan().holds] == [f"main/{odd}"]
    world.reboot(odd, seconds=20 * 60)
    world.run(19 * 60)
    assert hashes(world) > before
    assert HoldCode.DATA_DIFFERS in world.holds


def test_a_resume_that_a_new_pause_overtakes_costs_no_hashes():
    world = found_during_a_pause()
    before = hashes(world)
    world.resume()
    world.pause()
    world.run(600)
    assert (hashes(world), world.holds) == (before, {HoldCode.DATA_DIFFERS})


def test_its_hold_clears_during_the_pause_once_the_hashes_agree():
    world = found_during_a_pause()
    world.process(followers(world)[0]).log.flaw = None
    world.run_until(lambda: world.entries("cleared"), within=17 * 60)
    assert world.holds == set()


def test_no_member_is_always_the_first_to_hash():
    world, hashed = slow_to_hash(4)
    for turn in range(8):
        world.write()
        world.wake(request_id=f"asked-{turn}")
        world.run(40)
    assert len(hashed) == 8 * 3
    assert {first for first, _, _ in hashed[::3]} == set(map(world.process, followers(world)))
