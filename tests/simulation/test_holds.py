"""Holds that end with their cause, and what has to happen before a member leaves."""

from requorum.model.steps import CreateVolume
from tests.simulation.model.world import World


def open_hold(world, code):
    world.run_until_held(code)
    (hold,) = (each for each in world.plan().holds if each.code == code)
    assert "RepairHeld" in [each.type for each in world.announcements]
    return hold


def recovers(world):
    world.run_until(lambda: not world.holds)
    world.run_until_healthy()


def test_a_terminate_hook_that_runs_out_is_announced_with_one_snapshot():
    world = World.healthy(config={"timers": {"hook_hold": 200}})
    world.stop("c")
    world.run(100)
    orders, since = world.bucket.orders, world.clock.now
    world.retire(needed := world.instance_id("b"))
    world.run(190)
    assert ("hook-expiring" in world.holds, world.bucket.orders) == (False, orders)
    hold = open_hold(world, "hook-expiring")
    world.run(130)
    assert (hold.subject, world.bucket.orders) == (needed, orders + 1)
    assert world.bucket.snapshots[-1].at > since + 200
    assert world.scaling.lifecycle(needed) == "Terminating:Wait"
    assert world.process("b").serves


def test_an_instance_with_another_etcd_version_does_not_join():
    world = World.healthy()
    members, world.etcd_version = world.member_ids(), "3.6.4"
    world.terminate("c")
    hold = open_hold(world, "version-mismatch")
    assert "has etcd 3.6.4, and main runs 3.5" in hold.evidence
    assert hold.next.startswith("requorum replace c")
    world.run(120)
    assert (world.process("c"), world.steps("etcd.")) == (None, [])
    world.etcd_version = "3.5.21"
    assert world.verdict(world.replace("c")).code == "ok"
    recovers(world)
    assert world.member_ids() == members


def test_a_group_that_does_not_exist_is_no_loss():
    world = World.healthy()
    world.configure(groups=["masters", "mistyped"])
    assert open_hold(world, "group-missing").subject == "mistyped"
    world.run(200)
    assert not world.steps()
    world.configure(groups=["masters"])
    recovers(world)


def test_a_group_is_not_grown_past_its_maximum():
    world = World.healthy()
    world.scaling.groups.change("masters", max_size=3)
    world.scale(5)
    assert open_hold(world, "group-size").next.endswith("masters --max-size 5")
    assert (world.steps("scaling."), world.steps("etcd.")) == ([], [])
    world.scaling.groups.change("masters", max_size=5)
    recovers(world)


def test_a_group_is_not_shrunk_past_its_minimum():
    world = World.healthy(slots=5)
    world.scaling.groups.change("masters", min_size=5)
    world.scale(3)
    assert open_hold(world, "group-size").next.endswith("masters --min-size 4")
    assert not world.steps("scaling.Terminate")
    world.scaling.groups.change("masters", min_size=3)
    recovers(world)
    world.run_until(lambda: len(world.scaling.groups["masters"].instances) == 3)


def test_a_member_that_fits_no_slot_is_left_to_its_owner():
    world = World.healthy()
    raft, known = world.rafts["main"], set(world.member_ids().values())
    raft.add_learner(raft.leader(), "https://stranger.example:2380")
    (stranger,) = raft.leader().log.members.keys() - known
    assert open_hold(world, "unknown-member").next == f"etcdctl member remove {stranger}"
    world.run(600)
    assert not world.steps()
    world.remove_by_hand(stranger)
    recovers(world)


def test_an_alias_is_never_rewritten():
    world = World.healthy()
    key = ("main-c.prod.internal", "A")
    plain = world.dns.records[key]
    world.dns.records[key] = alias = plain.but(values=(), special=True)
    assert open_hold(world, "dns-conflict").subject == plain.name
    world.terminate("c")
    world.run(200)
    assert (world.dns.records[key], world.steps("dns.")) == (alias, [])
    world.dns.records[key] = plain
    recovers(world)


def test_an_even_size_works_and_draws_a_warning():
    world = World.healthy()
    assert not world.plan().cautions
    world.scale(4)
    world.run_until_healthy()
    warning = "4 members survive no more failures than 3; use an odd number"
    assert warning in [caution.text for caution in world.plan().cautions]
    assert not world.holds


def test_a_leaving_instance_is_out_of_the_api_record_before_its_etcd_stops():
    world = World.healthy(kubernetes=True)
    machine = world.machines[world.instance_id("b")]

    def is_listed():
        return machine.ip in world.dns.values(world.config.dns.api)

    assert is_listed()
    # A slow Route 53, so that the order cannot come out right by luck.
    world.inject("fail", "dns.ChangeRecords", times=10**6)
    world.retire("b")
    world.run(10)
    assert is_listed()
    assert machine.process("main")
    world.calm()
    world.run_until(lambda: not is_listed() or not machine.process("main"))
    assert not is_listed()
    assert machine.process("main").serves
    world.run_until_healthy()
    assert world.ec2.is_gone(machine.instance_id)


def test_scaling_down_moves_leadership_before_it_removes_the_leader():
    world = World.healthy(slots=5)
    raft = world.rafts["main"]
    raft.move_leader(raft.leader(), world.member_ids()["e"])
    world.run(5)
    assert world.leader() == "e"
    elections = raft.elections
    world.inject("fail", "etcd.MoveLeader", times=3)
    world.scale(4)
    world.run_until_healthy()
    assert world.steps("etcd.") == ["etcd.MoveLeader"] * 4 + ["etcd.RemoveMember"]
    assert raft.elections == elections


def test_a_new_volume_is_made_as_the_file_says(monkeypatch):
    world = World.healthy()
    wanted = {"size": 64, "type": "io2", "iops": 4000, "kms_key": "alias/etcd"}
    world.configure_etcd(volume=world.config.etcd["main"].volume.model_dump() | wanted)
    sent, apply = [], world.ec2.apply
    monkeypatch.setattr(world.ec2, "apply", lambda step: (sent.append(step), apply(step)))
    world.terminate("c", lose_volume=True)
    world.run_until_healthy()
    (created,) = (step for step in sent if isinstance(step, CreateVolume))
    assert created.model_dump(include=set(wanted)) == wanted
