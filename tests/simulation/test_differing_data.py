"""A member whose data is not the others'."""

from itertools import count, pairwise
from types import SimpleNamespace

import pytest

from requorum.model.holds import HoldCode
from requorum.planning.draft import Draft
from requorum.workflows.observe import Observer
from requorum.workflows.rehearsing import witness
from tests.simulation.model.invocation import Invocation
from tests.simulation.model.world import World

OPTED_IN = {"upkeep": {"replace_differing": True}}


def corrupt(world, slot, etcd="main"):
    world.rafts[etcd].corrupt(world.instance_id(slot))


def followers(world):
    return [slot for slot in world.config.slots if slot != world.leader()]


def marked(world, etcd="main"):
    return {slot for slot, seat in world.ledger.etcd[etcd].seats.items() if seat.differs}


def flaws(world):
    return [p.log.flaw for p in world.rafts["main"].processes.values() if p.log.flaw]


def test_a_sweep_holds_for_the_odd_member_until_an_operator_replaces_it():
    world = World.healthy()
    odd = followers(world)[0]
    corrupt(world, odd)
    assert [hold.subject for hold in world.plan().holds] == [f"main/{odd}"]
    hold = world.run_until_held(HoldCode.DATA_DIFFERS, within=70)
    world.run(300)
    assert hold.next == f"requorum replace {odd} --cluster prod --discard-data"
    assert (marked(world), world.steps(), len(world.entries("hold"))) == ({odd}, [], 1)
    world.replace(odd, discard_data=True)
    world.run_until_healthy()
    world.run(70)
    assert (marked(world), world.holds, flaws(world)) == (set(), set(), [])


def test_a_finding_outlasts_failed_comparisons_and_ends_when_the_hashes_agree():
    world = World.healthy()
    odd = followers(world)[0]
    corrupt(world, odd)
    world.run_until_held(HoldCode.DATA_DIFFERS)
    world.inject("fail", "etcd.digest", times=10**6)
    world.run(200)
    assert (marked(world), world.entries("cleared")) == ({odd}, [])
    world.calm()
    world.process(odd).log.flaw = None
    world.run(130)
    assert (marked(world), world.holds) == (set(), set())


def test_a_finding_outlasts_the_loss_of_quorum():
    world = World.healthy()
    odd = followers(world)[0]
    corrupt(world, odd)
    world.run_until_held(HoldCode.DATA_DIFFERS)
    world.terminate(*set("abc") - {odd}, lose_volume=True)
    world.run_until_held(HoldCode.QUORUM_LOST)
    assert marked(world) == {odd}


def test_a_hash_that_times_out_is_neither_the_same_nor_different():
    world = World.healthy(config=OPTED_IN)
    world.inject("fail", "etcd.digest", times=10**6)
    world.run(200)
    assert (marked(world), world.holds, world.steps()) == (set(), set(), [])
    assert "is unchecked" in world.entries("warning")[0].text


def test_a_difference_that_is_seen_only_once_is_not_believed():
    world = World.healthy(config=OPTED_IN)
    log = world.process(followers(world)[0]).log
    log.flaw = "in the middle of a compaction"
    world.inject("meanwhile", "etcd.digest", skip=3, action=lambda: setattr(log, "flaw", None))
    world.run(130)
    assert (world.entries("fact"), world.steps()) == ([], [])


def test_an_odd_leader_hands_over_so_that_no_joiner_copies_it():
    world = World.healthy()
    odd = world.leader()
    corrupt(world, odd)
    world.run_until_held(HoldCode.DATA_DIFFERS)
    world.run(5)
    assert world.leader() != odd
    lost = next(slot for slot in followers(world) if slot != odd)
    before = world.member_ids()[lost]
    world.terminate(lost, lose_volume=True)
    world.run_until(lambda: (new := world.process(lost)) and new.id != before and new.serves)
    world.run(130)
    assert (marked(world), len(flaws(world))) == ({odd}, 1)


def test_a_three_way_split_names_nobody_and_replaces_nobody():
    world = World.healthy(config=OPTED_IN)
    for slot in followers(world):
        corrupt(world, slot)
    hold = world.run_until_held(HoldCode.DATA_DIFFERS)
    world.run(300)
    assert "no majority" in hold.text
    assert (marked(world), world.steps()) == (set(), [])


def test_a_joiner_that_copied_one_side_of_a_split_does_not_outvote_the_other():
    world = World.healthy(config=OPTED_IN)
    right, lost = followers(world)
    kept = world.member_ids()[right]
    world.stop(lost)
    corrupt(world, world.leader())
    world.run_until_held(HoldCode.DATA_DIFFERS)
    world.terminate(lost, lose_volume=True)
    world.run(400)
    assert len(flaws(world)) == 2
    assert (marked(world), world.member_ids()[right]) == (set(), kept)
    assert world.ledger.etcd["main"].split


def test_where_the_file_opts_in_the_odd_member_is_replaced_but_not_twice_in_a_day():
    world = World.healthy(config=OPTED_IN, etcd=("main", "events"))
    odd, before, events = followers(world)[0], world.member_ids(), world.member_ids("events")
    corrupt(world, odd)
    world.run_until(lambda: world.steps("etcd.Promote"))
    world.run_until_healthy()
    assert {slot for slot, m in world.member_ids().items() if m != before[slot]} == {odd}
    assert (flaws(world), world.member_ids("events"), world.entries("hold")) == ([], events, [])
    corrupt(world, odd)
    world.run(200)
    assert len(world.steps("scaling.Terminate")) == 1
    assert "within a day" in world.entries("hold")[-1].text


@pytest.mark.parametrize(
    ("obstacle", "why"),
    [
        (lambda world, odd, other: world.stop(other), "is short"),
        (lambda world, odd, other: corrupt(world, other), "in doubt too"),
        (lambda world, odd, other: world.pause(), "paused"),
        (lambda world, odd, other: setattr(world.pki, "problem", "another CA"), "the CA of main"),
        (
            lambda world, odd, other: setattr(
                world.machines[world.instance_id(odd)], "version", "3.5.99"
            ),
            "alone runs",
        ),
    ],
    ids=["a voter is down", "two differ", "paused", "a wrong CA", "another version"],
)
def test_the_odd_member_stays_while_anything_else_is_in_doubt(obstacle, why):
    world = World.healthy(slots=5, config=OPTED_IN)
    odd, other = followers(world)[:2]
    corrupt(world, odd)
    obstacle(world, odd, other)
    world.run(200)
    assert not world.ledger.etcd["main"].seats[odd].discard
    assert any(why in hold.text for hold in world.entries("hold", HoldCode.DATA_DIFFERS))


def test_an_old_finding_is_no_proof_for_replacing():
    world = World.healthy()
    odd = followers(world)[0]
    corrupt(world, odd)
    world.run_until_held(HoldCode.DATA_DIFFERS)
    world.process(odd).log.flaw = None
    world.inject("fail", "etcd.digest", times=10**6)
    world.configure(**OPTED_IN)
    world.run(200)
    assert (world.steps(), marked(world)) == ([], {odd})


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


def test_a_difference_that_is_found_during_a_pause_is_announced_once():
    world = World.healthy()
    world.rafts["main"].db_size = 1 << 30
    world.pause()
    corrupt(world, followers(world)[0])
    world.run_until_held(HoldCode.DATA_DIFFERS, within=17 * 60)
    world.run(600)
    assert (len(world.entries("hold")), world.entries("cleared")) == (1, [])
