"""A member whose data is not the others'."""

import pytest

from requorum.model.holds import HoldCode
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
