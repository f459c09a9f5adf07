import pytest

from requorum.model import tags
from requorum.model.holds import HoldCode
from tests.simulation.model.world import World


def test_slots_that_share_a_zone_each_get_their_own_pair_back():
    world = World.healthy(zones=1, etcd=("main", "events"))

    def pairs():
        return {slot: [world.volume_id(slot, etcd) for etcd in world.rafts] for slot in "bc"}

    before = pairs()
    world.terminate("b", "c")
    world.run_until_healthy()
    assert pairs() == before
    assert not world.steps("etcd.")


def test_a_replacement_in_another_zone_gets_a_new_volume_and_the_old_is_kept():
    world = World.healthy()
    old = world.volume_id("c")
    log = world.ec2.disks[old].log
    world.scaling.next_zones.append(world.zone("a"))
    world.terminate("c")
    world.run_until_healthy()
    assert world.volume_id("c") != old
    assert world.ec2.disks[old].log is log
    assert world.steps("compute.Attach") == ["compute.AttachVolume"]


def test_a_volume_that_is_held_for_minutes_is_waited_for_under_heartbeats():
    world = World.healthy(config={"timers": {"volume_wait": 600, "start_wait": 900}})
    members = world.member_ids()
    world.ec2.release_time = 400
    world.terminate("c")
    world.run_until_healthy()
    assert world.member_ids() == members
    assert not world.steps("compute.Create") + world.scaling.timed_out


def test_a_volume_that_is_held_past_the_deadline_is_replaced_by_a_new_one():
    world = World.healthy()
    old = world.volume_id("c")
    world.ec2.release_time = 3000
    world.terminate("c")
    world.run(world.config.timers.volume_wait)
    assert not world.steps("etcd.")
    world.run_until_healthy()
    assert world.volume_id("c") != old
    assert not world.steps("compute.Detach")


def test_the_sweep_undoes_old_tags_and_records_that_were_put_back():
    world = World.healthy()
    host, volume = "main-c.prod.internal", world.ec2.volumes[world.volume_id("c")]
    world.ec2.volumes.change(volume.id, tags={tags.OPT_IN: tags.OPTED_IN})
    world.dns.put(host, "A", ["10.9.9.9"])
    world.run(70)
    lasting = {key: value for key, value in volume.tags.items() if key != tags.CREATED_FOR}
    assert world.ec2.volumes[volume.id].tags == lasting
    assert world.defect() is None


def test_an_attachment_that_hangs_is_tried_under_another_device_name():
    world = World.healthy()
    members = world.member_ids()
    world.ec2.stuck_attachments = 1
    world.terminate("c")
    world.run_until_healthy()
    assert world.member_ids() == members
    assert world.ec2.volumes[world.volume_id("c")].attachment.device == "/dev/sdg"


def test_attachments_that_keep_hanging_end_in_a_hold():
    world = World.healthy()
    world.ec2.stuck_attachments = 100
    world.terminate("c")
    world.run_until_held(HoldCode.ATTACH_STUCK)
    world.run(600)
    assert len(world.steps("compute.Attach")) == 3
    assert not world.steps("etcd.")


@pytest.mark.parametrize("skip", range(2, 14))
def test_a_stale_read_of_a_volume_detaches_nothing(skip):
    world = World.healthy()
    members = world.member_ids()
    world.inject("stale", "compute.volumes", skip=skip, seconds=0.5)
    world.inject("stale", "compute.volumes", skip=skip + 1, seconds=30)
    world.terminate("c")
    world.run_until_healthy()
    assert world.member_ids() == members
    assert not world.steps("compute.Detach") + world.steps("compute.Create")


@pytest.mark.parametrize("harm", ["deleted", "emptied", "torn", "nameless"])
def test_a_volume_that_has_lost_its_log_gets_a_new_member(harm):
    world = World.healthy()
    old, volume = world.member_ids()["c"], world.volume_id("c")
    disk = world.ec2.disks[volume]
    world.terminate("c", lose_volume=harm == "deleted")
    if harm == "emptied":
        disk.log = None
    elif harm != "deleted":
        disk.log.damaged = harm
    world.run_until_healthy()
    assert world.member_ids()["c"] != old
    assert len(disk.aside) == (harm in ("torn", "nameless"))


def test_a_log_that_is_damaged_in_place_gets_a_new_member_on_the_same_instance():
    world = World.healthy()
    old, instance_id = world.member_ids()["c"], world.instance_id("c")
    world.kill_etcd("c", damage=True)
    world.run_until_healthy()
    assert (world.instance_id("c"), world.member_ids()["c"] == old) == (instance_id, False)
