"""Waits overlap, and the end of a long one is noticed soon."""

import pytest

from requorum.model.holds import HoldCode
from requorum.model.snapshots import Candidate
from requorum.planning.draft import Draft
from requorum.planning.recovery import attempts, sources
from requorum.workflows.observe import Observer
from tests.simulation.model.invocation import Invocation
from tests.simulation.model.world import World
from tests.simulation.test_agreed_loss import omitting
from tests.simulation.test_quorum import restores


def test_a_survivor_makes_its_copy_while_the_replacements_boot_and_founds_nothing_before():
    world = World.healthy()
    world.write()
    world.ec2.boot_time = 60
    lost_at = world.clock.now
    world.terminate("b", "c", lose_volume=True)
    world.run_until_held(HoldCode.QUORUM_LOST)
    world.recover()

    world.run_until(lambda: world.steps("agent.restorer.prepare"))
    assert world.clock.now < lost_at + 40
    world.run(lost_at + 59 - world.clock.now)
    assert not restores(world)

    world.run_until_healthy()
    assert len(world.steps("agent.restorer.prepare")) == 1
    assert restores(world) and world.lost_writes() == 0


def slow_agents(world):
    """The replacements run at once, and their agents only when the result is called."""
    old, world.agents_start = set(world.machines), False
    world.run_until(lambda: len(world.machines) == len(old) + 2)
    return lambda: [world.agents[i].start() for i in sorted(world.machines.keys() - old)]


def test_the_lost_slots_have_new_volumes_by_the_time_that_their_agents_run():
    world = World.healthy()
    world.terminate("b", "c", lose_volume=True)
    start_agents = slow_agents(world)
    world.recover()

    world.run_until(lambda: len(world.steps("compute.AttachVolume")) == 2, within=25)
    assert not restores(world)

    start_agents()
    world.run_until_healthy()
    assert (len(world.steps("compute.CreateVolume")), world.lost_writes()) == (2, 0)


def recover_while_ec2_omits(world, volume_of_b):
    omitted = omitting(world, volume_of_b)
    world.terminate("b")
    world.terminate("c", lose_volume=True)
    start_agents = slow_agents(world)
    world.recover()
    return omitted, start_agents


def test_a_volume_that_an_agent_has_been_given_is_kept_when_ec2_omits_it():
    world = World.healthy(zones=1)
    own = world.volume_id("b")
    omitted, start_agents = recover_while_ec2_omits(world, own)
    world.run_until(lambda: world.steps("agent.restorer.prepare"))
    omitted.clear()
    world.run(10)

    omitted.add(own)
    world.wake()
    world.run(10)

    assert (world.ledger.etcd["main"].seats["b"].volume_id, restores(world)) == (own, 0)
    omitted.clear()
    start_agents()
    world.run_until_healthy()


def test_a_volume_is_not_proved_gone_sooner_because_its_slot_has_a_new_one():
    world = World.healthy(zones=1)
    world.terminate("b", "c", lose_volume=True)
    start_agents = slow_agents(world)
    world.recover()
    world.run_until(lambda: world.steps("agent.restorer.prepare"))
    before = world.ledger.etcd["main"].seats["b"]

    world.run_until(lambda: len(world.steps("compute.AttachVolume")) == 2, within=25)

    after = world.ledger.etcd["main"].seats["b"]
    assert after.volume_id != after.ran_on
    assert after.volume_missing_since == before.volume_missing_since is not None
    start_agents()
    world.run_until_healthy()


def test_no_snapshot_is_restored_on_a_volume_that_was_only_prepared_for_joining():
    world = World.healthy(zones=1)
    world.terminate("b", "c", lose_volume=True)
    start_agents = slow_agents(world)
    world.recover()
    world.run_until(lambda: len(world.steps("compute.AttachVolume")) == 2, within=25)
    world.agents[world.instance_id("b")].start()
    world.run(10)

    ports, seen = Invocation(world, world.clock.now + 120).ports(), []
    world.clock.spawn(lambda: seen.append(Observer(ports, world.file).observe()))
    world.run_until(lambda: seen)

    state = Draft(world.file, seen[0], world.clock.now)
    assert sources.read_in(state, "main", "b").kind == "blank"
    snapshot = Candidate(kind="snapshot", source="any.db")
    assert attempts.hosts_for(state, "main", snapshot) == ["a"]
    start_agents()
    world.run_until_healthy()


@pytest.mark.parametrize("then", ["goes on", "is aborted"])
def test_a_volume_that_shows_again_is_used_although_its_slot_has_a_new_one(then):
    world = World.healthy(zones=1)
    own = world.volume_id("b")
    omitted, start_agents = recover_while_ec2_omits(world, own)
    world.run(10)
    assert len(world.steps("compute.AttachVolume")) == 2

    omitted.clear()
    if then == "is aborted":
        world.request("abort")
    world.run(10)
    assert world.ledger.etcd["main"].seats["b"].volume_id == own
    start_agents()
    world.run_until_healthy()

    assert (world.volume_id("b"), world.lost_writes()) == (own, 0)
    assert restores(world) == (then == "goes on")


@pytest.mark.parametrize("seconds", [20, 21, 22, 33])
def test_a_learner_that_was_long_silent_is_promoted_as_soon_as_it_answers(seconds):
    world = World.healthy()
    before = set(world.agents)
    world.terminate("c", lose_volume=True)
    world.run_until(lambda: set(world.agents) - before)
    world.hide(*set(world.agents) - before)
    world.run_until(lambda: world.steps("etcd.AddLearner"))
    world.run(seconds)

    world.heal()

    assert world.run(1.5, lambda: world.steps("etcd.PromoteLearner"))


@pytest.mark.parametrize("api_start", [0.2, 3, 4, 5])
def test_the_first_api_server_after_a_total_loss_is_a_target_while_the_others_still_join(api_start):
    world = World.healthy(mode="kubeadm", balancer="ip", config={"recovery": "automatic"})
    lost = set(world.machines)
    world.terminate("a", "b", "c")
    world.run_until(lambda: len(world.machines) == 6)
    new = [machine for name, machine in world.machines.items() if name not in lost]
    for machine in new:
        machine.api_start = api_start

    world.run_until(lambda: any(machine.has_api for machine in new))

    targets = set(map(world.balancer.target_of, new))
    # Two of these seconds are for the modelled agent to notice.
    assert world.run(3, lambda: targets & set(world.balancer.registered))


def test_the_instances_are_read_while_the_groups_are():
    world = World.healthy()
    world.inject("slow", "scaling.groups", seconds=3)
    began, first = world.clock.now, len(world.calls)
    world.wake()
    world.run_until(lambda: any(name == "compute.instances" for _, name, _ in world.calls[first:]))
    assert world.clock.now < began + 1


def looks_during_a_boot(seconds, growth):
    """When the reports were read, in seconds since the last sweep. One member's data grows."""
    world = World.healthy()
    grower, before = world.instance_id("a"), set(world.agents)
    world.ec2.boot_time = 600
    world.terminate("c")
    world.run_until(lambda: set(world.ec2.instances) - before)
    world.run(30)
    world.sweeps = False
    began, first = world.clock.now, len(world.calls)
    for _ in range(0, seconds, 5):
        report = world.table.mail([grower], ["main"])[grower].report
        duty = report.duties["main"]
        duty = duty.but(room=duty.room.but(data=duty.room.data + growth))
        world.table.post(grower, report=report.but(duties={"main": duty}))
        world.run(5)
    return [at - began for at, name, _ in world.calls[first:] if name == "store.mail"]


def test_data_that_grows_does_not_make_a_waiting_run_look_more_often():
    assert 0 < len(looks_during_a_boot(30, 4096)) == len(looks_during_a_boot(30, 0))


def test_it_does_keep_the_run_going_when_no_sweep_comes():
    assert looks_during_a_boot(150, 0)[-1] < 100 < 140 < looks_during_a_boot(150, 4096)[-1]
