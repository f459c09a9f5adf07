"""A recovery goes on by itself as far as was agreed, and no further."""

import pytest

from requorum.model.holds import HoldCode
from requorum.model.intents import Recovery
from tests.simulation.model.world import World
from tests.simulation.test_checked_recovery import newest, record
from tests.simulation.test_quorum import restores, without_quorum


def strike_the_restorer(world, **options):
    def copying():
        return (recovery := record(world).recovery) and recovery.attempt

    world.run_until(copying)
    world.terminate(doomed := copying().instance_id, **options)
    return doomed


@pytest.mark.slow
def test_a_recovery_goes_on_from_a_survivor_that_goes_as_far():
    world = without_quorum("cde", slots=5)
    world.recover()
    strike_the_restorer(world, lose_volume=True)
    world.run_until_healthy()
    assert (world.lost_writes(), world.entries("hold", HoldCode.RECOVERY_UNAGREED)) == (0, [])


def test_a_recovery_waits_for_the_volume_of_a_survivor_that_has_died():
    world = without_quorum()
    world.cut_off_the_bucket("a")
    world.run(40)
    world.recover()
    strike_the_restorer(world)
    world.inject("fail", "compute.AttachVolume", times=5)
    world.run_until_healthy()
    assert not world.entries("hold", HoldCode.RECOVERY_UNAGREED)
    assert (restores(world), world.lost_writes()) == (1, 0)


def test_a_recovery_asks_before_it_loses_more_than_was_agreed():
    world = without_quorum()
    world.cut_off_the_bucket("a")
    world.recover()
    strike_the_restorer(world, lose_volume=True)
    hold = world.run_until_held(HoldCode.RECOVERY_UNAGREED)
    assert newest(world) in hold.text and hold.next == "requorum recover prod"
    world.run(1000)
    assert not restores(world)
    world.recover()
    world.run_until_healthy()
    assert world.lost_writes() == 2


def test_an_unattended_recovery_takes_the_next_best_source_and_says_so():
    world = World.healthy(config={"recovery": "automatic"})
    key = newest(world)
    world.cut_off_the_bucket("a")
    world.terminate("b", "c", lose_volume=True)
    strike_the_restorer(world, lose_volume=True)
    world.run_until_healthy()
    assert any(key in news.summary and "is gone" in news.summary for news in world.announcements)


def test_a_survivor_whose_report_lags_is_not_passed_over_for_a_snapshot():
    world = World.healthy(config={"recovery": "automatic"})
    # An order to save its data would outdate its report.
    world.set_release("a", has_changes=False)
    world.run(2)
    world.write()
    world.bucket.take()
    world.write()
    # Its last report is from before both writes.
    world.agents[world.instance_id("a")].kill()
    world.terminate("b", "c", lose_volume=True)
    world.run_until(lambda: record(world).recovery)
    world.agents[world.instance_id("a")].start()
    world.run_until_healthy()
    assert world.lost_writes() == 0


def test_an_unattended_recovery_passes_over_a_damaged_snapshot():
    world = World.healthy(config={"recovery": "automatic"})
    world.bucket.take()
    good = newest(world)
    world.write()
    world.bucket.take()
    world.bucket.damage(newest(world))
    world.terminate(*"abc", lose_volume=True)
    world.run_until_healthy()
    assert world.lost_writes() == 1
    assert any(good in news.summary and "SHA-256" in news.summary for news in world.announcements)


def test_an_unattended_recovery_does_not_give_up_writes_for_want_of_room():
    world = World.healthy(config={"recovery": "automatic"})
    survivor = world.agents[world.instance_id("a")]
    survivor.free = 300 << 20
    world.terminate("b", "c", lose_volume=True)
    assert "GiB free" in world.run_until_held(HoldCode.RESTORE_FAILED).text
    assert world.verdict(world.request("abort")).code == "failed"
    survivor.free = 1 << 40
    world.run_until_healthy()
    assert world.lost_writes() == 0


@pytest.mark.parametrize("lose_volume", [False, True])
@pytest.mark.parametrize("call", ["disk.set_aside", "restorer.install", "host.start"])
@pytest.mark.slow
def test_a_rollback_goes_on_when_the_restoring_instance_dies(call, lose_volume):
    world = World.healthy()
    world.inject(
        "crash after",
        f"agent.{call}",
        action=lambda instance_id: world.terminate(instance_id, lose_volume=lose_volume),
    )
    world.recover(newest(world))
    world.run_until(lambda: restores(world))
    world.run_until_healthy()
    assert (world.lost_writes(), world.entries("hold")) == (1, [])


def test_a_survivors_restore_is_finished_by_its_successor():
    world = without_quorum()
    world.inject("crash after", "agent.disk.set_aside", action=world.terminate)
    world.recover()
    world.run_until_healthy()
    assert (restores(world), world.lost_writes()) == (1, 0)


def test_old_members_never_return_once_a_restored_one_may_have_served():
    world = World.healthy()
    world.inject(
        "crash after",
        "agent.host.start",
        action=lambda instance_id: world.terminate(instance_id, lose_volume=True),
    )
    world.recover(newest(world))
    world.run_until(lambda: restores(world))
    world.run_until(lambda: record(world).recovery)
    assert world.verdict(world.request("abort")).code == "failed"
    world.run_until_healthy()


def test_a_proposal_that_was_refused_during_a_restore_is_not_granted_after_it():
    world = World.healthy()
    key = newest(world)
    world.recover(key)
    world.run_until(lambda: record(world).founding)
    refused = world.propose(key)
    assert "is being started" in refused.refusal
    world.run_until_healthy()
    assert world.verdict(world.request("recover", source=key, basis=refused.basis)).code == "failed"


def test_a_member_whose_data_differs_is_restored_from_only_by_name():
    world = without_quorum()
    volume_id, main = world.volume_id("a"), record(world)
    seats = main.seats | {"a": main.seats["a"].but(differs="its hash differs")}
    world.table.change(ledger=world.ledger.but(etcd={"main": main.but(seats=seats)}))
    (part,) = world.propose().etcd
    assert (part.chosen.source, part.candidates[0].note) == (newest(world), "its hash differs")
    assert "not to be trusted" in world.propose(volume_id).etcd[0].warnings[-1]
    world.recover(volume_id)
    world.run_until_healthy()
    assert world.lost_writes() == 0


def test_a_recovery_never_falls_back_on_a_member_whose_data_differs():
    world = without_quorum("cde", slots=5)
    main = record(world)
    seats = main.seats | {"a": main.seats["a"].but(differs="its hash differs")}
    world.table.change(ledger=world.ledger.but(etcd={"main": main.but(seats=seats)}))
    world.recover()
    strike_the_restorer(world, lose_volume=True)
    world.run_until_held(HoldCode.RECOVERY_UNAGREED)


SUCCESSORS = {
    "not yet removed": lambda world: world.steps("etcd.RemoveMember"),
    "removed": lambda world: len(world.member_ids()) == 2,
    "a learner": lambda world: record(world).seats["c"].joining,
    "a running learner": lambda world: world.process("c"),
}


@pytest.mark.parametrize("state", SUCCESSORS)
@pytest.mark.slow
def test_automatic_recovery_runs_when_a_second_voter_is_lost_before_the_first_is_replaced(state):
    world = World.healthy(config={"recovery": "automatic"})
    world.rafts["main"].catch_up = 3
    if state == "not yet removed":
        world.inject("fail", "etcd.RemoveMember", times=3)
    world.terminate("c", lose_volume=True)
    world.run_until(lambda: world.rafts["main"].leader() and SUCCESSORS[state](world))
    world.terminate("b", lose_volume=True)
    world.run_until_healthy()
    assert (restores(world), world.lost_writes()) == (1, 0)


def test_automatic_recovery_counts_data_that_an_agent_confirms_damaged():
    world = World.healthy(config={"recovery": "automatic"})
    world.kill_etcd("b", damage=True)
    world.terminate("c", lose_volume=True)
    world.run_until_healthy()
    assert (restores(world), world.lost_writes()) == (1, 0)


def test_automatic_recovery_waits_for_a_learner_that_may_have_been_promoted():
    world = World.healthy(config={"recovery": "automatic"})

    def strike():
        world.stop("c")
        world.terminate("b", lose_volume=True)

    world.inject("crash after", "etcd.PromoteLearner", action=strike)
    world.terminate("c", lose_volume=True)
    world.run(600)
    assert record(world).seats["c"].learner and not record(world).recovery
    world.start("c")
    world.run_until_healthy()
    assert not restores(world)


def test_a_recovery_that_the_last_release_began_is_finished():
    world = without_quorum()
    main = record(world)
    begun = Recovery.model_validate(
        {"token": "t", "since": world.clock.now, "by": "ops", "origin": main.cluster_id}
    )
    world.promises.lineages["main"].may_restore = True
    world.table.change(ledger=world.ledger.but(etcd={"main": main.but(recovery=begun)}))
    world.run_until_healthy()
    assert (restores(world), world.lost_writes()) == (1, 0)


def omitting(world, volume_id):
    """EC2 does not list the volumes that are in the result."""
    omitted, read = {volume_id}, world.ec2.read_volumes
    world.ec2.read_volumes = lambda *asked: {
        name: volume for name, volume in read(*asked).items() if name not in omitted
    }
    return omitted


@pytest.mark.pages(maybe=["quorum-lost", "warning"])
def test_a_volume_that_ec2_omits_for_a_moment_starts_no_recovery():
    world = World.healthy(config={"recovery": "automatic"}, zones=1)
    omitted = omitting(world, world.volume_id("b"))
    world.terminate("b")
    world.terminate("c", lose_volume=True)
    world.run(15)
    omitted.clear()
    world.run_until_healthy()
    assert not restores(world)


def test_the_model_objects_to_a_loss_that_was_not_stated_or_not_needed():
    world = without_quorum()
    losses, stale = world.promises.losses, world.bucket.logs[newest(world)]
    losses.offered(world.propose().etcd[0], named=False)
    assert "was not stated" in losses.why_too_much("main", stale, newest(world))
    assert losses.why_too_much("main", world.process("a").log, None) is None
    losses.offered(world.propose(newest(world)).etcd[0], named=False)
    assert f"{world.volume_id('a')} holds" in losses.why_too_much("main", stale, newest(world))


@pytest.mark.pages("quorum-lost", "warning")
@pytest.mark.parametrize("dies", [False, True])
def test_a_member_whose_removal_never_went_through_is_a_survivor(dies):
    world = World.healthy()
    world.inject("fail", "etcd.RemoveMember", times=10**6)
    world.scale(2)
    world.run_until(lambda: world.ledger.etcd["main"].seats["c"].removing)
    world.terminate("a", "b", lose_volume=True)
    world.run_until_held(HoldCode.QUORUM_LOST)
    world.calm()
    (part,) = world.propose().etcd
    assert part.chosen.source == world.volume_id("c")
    world.recover()
    if dies:
        world.run_until(lambda: world.ledger.etcd["main"].recovery)
        world.terminate("c")
    world.run_until_healthy()
    assert world.lost_writes() == 0
