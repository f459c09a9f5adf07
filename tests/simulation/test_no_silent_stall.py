"""What random histories do not reach: edits of the cluster file, and waits that must end."""

import pytest

from requorum.model.holds import HoldCode
from tests.simulation.model.world import DOMAIN, World


@pytest.mark.parametrize("edit", [{"host": f"new-{{slot}}.{DOMAIN}"}, {"peer_port": 2390}])
def test_new_peer_urls_in_the_file_are_not_handed_to_running_members(edit):
    world = World.healthy()
    before = world.config.etcd["main"]
    world.configure_etcd(**edit)
    hold = world.run_until_held(HoldCode.BAD_CLUSTER_FILE)
    assert before.peer_url("{slot}") in hold.text
    assert world.steps() == world.steps("store.write_assignment") == []
    world.configure_etcd(host=before.host, peer_port=before.peer_port)
    world.run_until(lambda: not world.holds)


def test_a_change_of_mode_and_back_keeps_every_instance_in_its_slot():
    world = World.healthy()
    slots = {slot: record.instance_id for slot, record in world.ledger.slots.items()}
    for mode in ("remove-only", "managed"):
        world.configure(mode=mode)
        world.run(130)
        assert world.ledger.mode == mode
    assert {slot: record.instance_id for slot, record in world.ledger.slots.items()} == slots
    assert world.steps() == []


def test_the_mode_does_not_change_while_a_member_is_down():
    world = World.healthy()
    world.stop("c")
    world.configure(mode="remove-only")
    assert "put managed back" in world.run_until_held(HoldCode.BAD_CLUSTER_FILE).text


def test_a_dry_run_of_an_automatic_recovery_keeps_its_hold_and_alerts_once():
    world = World.healthy(config={"dry_run": True, "recovery": "automatic"})
    world.terminate("a", "b", "c", lose_volume=True)
    world.run(400)
    assert world.holds >= {HoldCode.QUORUM_LOST}
    assert [news.code for news in world.announcements].count(HoldCode.QUORUM_LOST) == 1
    assert [news for news in world.announcements if news.type == "RepairWarning"] == []
    assert sum(entry.text.startswith("would: recover") for entry in world.entries("fact")) == 1


def test_a_recovery_whose_first_member_never_starts_is_a_hold():
    world = World.healthy(slots=1)
    world.terminate("a", lose_volume=True)
    world.run_until_held(HoldCode.QUORUM_LOST)
    world.recover()
    world.run_until(lambda: world.ledger.etcd["main"].founding)
    world.agents[world.ledger.etcd["main"].founding.instance_id].kill()
    world.run_until_held(HoldCode.RESTORE_FAILED)


def test_a_voter_that_is_cut_off_from_its_peers_is_a_hold():
    world = World.healthy()
    world.partition("c")
    assert "does not serve" in world.run_until_held(HoldCode.MEMBER_DOWN).text


def test_a_learner_that_is_never_promoted_counts_as_degraded_and_is_a_hold():
    world = World.healthy()
    world.inject("fail", "etcd.PromoteLearner", times=10_000)
    world.terminate("c", lose_volume=True)
    assert "still a learner" in world.run_until_held(HoldCode.MEMBER_DOWN).text
    world.run(70)
    assert world.metrics["DegradedSeconds"] >= world.config.timers.start_wait


def test_a_removal_that_keeps_failing_is_a_hold():
    world = World.healthy()
    world.inject("fail", "etcd.RemoveMember", times=10_000)
    world.terminate("c", lose_volume=True)
    world.run_until_held(HoldCode.REPLACEMENTS_FAILING)


def test_a_drained_instance_that_lingers_gives_its_slot_to_the_replacement():
    world = World.healthy()
    members, old = world.member_ids(), world.instance_id("c")
    world.inject("fail", "scaling.CompleteHook", times=10_000)
    world.retire("c")
    world.run_until(lambda: world.process("c") and world.process("c").place != old, within=120)
    assert world.ec2.state(old) == "running"
    assert world.member_ids() == members


def test_a_pause_keeps_a_terminate_hook_past_its_deadline():
    world = World.healthy()
    world.agents_start = False
    world.terminate("c")
    world.retire(b := world.instance_id("b"))
    world.run(10)
    world.pause()
    world.run(world.config.timers.hook_hold + 70)
    world.calls.clear()
    world.run(70)
    assert len(world.steps("scaling.Heartbeat")) >= 2
    assert world.ec2.state(b) == "running"


def test_the_leader_is_replaced_although_both_followers_were_once_warned():
    world = World.healthy()
    leader = world.leader()
    old = world.instance_id(leader)
    for slot in sorted(set("abc") - {leader}):
        world.verdict(world.request("warning", instance_id=world.instance_id(slot)))
    assert world.verdict(world.replace(leader)).code == "ok"
    world.run_until(lambda: world.ec2.state(old) != "running", within=120)
    world.run_until_healthy()


def test_a_new_name_is_not_used_until_route_53_has_had_time_to_serve_it():
    world = World.healthy(slots=1, config={"timers": {"name_wait": 60}})
    world.scale(3)
    world.run_until(lambda: world.dns.values(f"main-b.{DOMAIN}"))
    world.run(55)
    assert world.steps("etcd.") == []
    world.run_until_healthy()


def test_new_volumes_that_never_become_available_use_up_the_budget():
    world = World.healthy()

    old = set(world.ec2.volumes)

    def fail_the_new_ones():
        for volume_id in sorted(set(world.ec2.volumes) - old):
            seen_before = world.ec2.volumes[volume_id].state != "available"
            world.ec2.volumes.change(volume_id, state="error" if seen_before else "creating")

    world.inject("meanwhile", "compute.volumes", times=10_000, action=fail_the_new_ones)
    world.terminate("c", lose_volume=True)
    assert "KMS" in world.run_until_held(HoldCode.REPLACEMENTS_FAILING).text
    assert len(world.steps("compute.CreateVolume")) <= world.config.timers.retry_budget
