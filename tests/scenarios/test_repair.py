"""Lose a master, get it back."""

import pytest

from requorum.model import tags
from requorum_sandbox.options import DOMAIN
from requorum_sandbox.waiting import wait_for
from tests import etcd_versions

DAY = 86400


@pytest.mark.parametrize("version", etcd_versions.every(but_in_the_soak=["3.5", "3.7"]))
def test_a_lost_master_resumes_on_its_volume_and_is_replaced_without_it(start_sandbox, version):
    sandbox = start_sandbox(etcd_version=version, schedules=False)
    before = sandbox.wait_until_healthy()
    assert before.etcd["main"]["c"].version.startswith(f"{version}.")
    volume = sandbox.volume_id("c")
    with sandbox.writer() as writer:
        sandbox.terminate("c")
        resumed = sandbox.wait_until_healthy()
        assert resumed.members == before.members
        assert resumed.instances["c"] != before.instances["c"]
        assert sandbox.volume_id("c") == volume

        sandbox.terminate("c", lose_volume=True)
        replaced = sandbox.wait_until_healthy()
    assert replaced.member_ids ^ before.member_ids == {before.members["c"], replaced.members["c"]}
    assert replaced.cluster_id == before.cluster_id
    assert writer.lost() == []
    ((volume, described),) = sandbox.volumes("c").items()
    assert described["Encrypted"]
    assert described["Tags"].items() >= {
        ("k8s.io/etcd/main", "c/a,b,c"),
        ("k8s.io/role/master", "1"),
        (tags.SLOT, "c"),
        (tags.MEMBER_ID, replaced.members["c"]),
        (tags.CLUSTER_ID, replaced.cluster_id),
        (tags.VOLUME_ID, volume),
    }


def test_a_replacement_has_its_name_while_it_is_still_pending(start_sandbox):
    sandbox = start_sandbox(schedules=False)
    sandbox.cloud.launches.hold()
    sandbox.terminate("c")
    sandbox.settle()
    sandbox.cloud.delays.boot = 600
    sandbox.cloud.launches.release()

    def is_named():
        pending = [{"Name": "instance-state-name", "Values": ["pending"]}]
        found = sandbox.cloud.client("ec2").describe_instances(Filters=pending)["Reservations"]
        addresses = [one["PrivateIpAddress"] for each in found for one in each["Instances"]]
        return addresses and set(addresses) == sandbox.record(f"etcd-c.{DOMAIN}")

    assert wait_for(is_named, "the record to follow the pending instance", 30)


def test_a_late_termination_event_leaves_the_new_member_alone(sandbox):
    leader = sandbox.health().leader
    event = sandbox.terminate(leader, lose_volume=True)
    repaired = sandbox.wait_until_healthy()
    since = len(sandbox.journal())
    sandbox.deliver(event)
    assert sandbox.member_ids() == repaired.member_ids
    assert sandbox.health().instances == repaired.instances
    assert sandbox.steps(since) == []


def test_the_live_volume_is_used_among_stale_ones(sandbox):
    before, live = sandbox.health(), sandbox.volume_id("c")
    stale = [sandbox.create_foreign_volume("c", age=age * DAY) for age in (90, 120)]
    stale.append(sandbox.copy_volume("c"))
    with sandbox.writer() as writer:
        sandbox.terminate("c")
        after = sandbox.wait_until_healthy()
    assert sandbox.volume_id("c") == live
    assert after.members == before.members
    assert writer.lost() == []
    volumes = sandbox.volumes("c")
    assert [volumes[each]["Tags"][tags.STATE] for each in stale] == ["superseded"] * 3


def test_without_the_live_volume_stale_data_never_starts(sandbox):
    before = sandbox.health()
    copy = sandbox.copy_volume("c")
    sandbox.cloud.backdate(copy, DAY)
    foreign = sandbox.create_foreign_volume("c")
    untouched = contents(sandbox.volume_path(foreign))
    with sandbox.writer() as writer:
        sandbox.terminate("c", lose_volume=True)
        after = sandbox.wait_until_healthy()
    warning = sandbox.wait_for_entry("warning", foreign)
    assert copy in warning.text
    # The newest is another cluster's, so the copy is next, and it serves only as a disk.
    assert sandbox.volume_tags(foreign)[tags.STATE] == "rejected"
    assert contents(sandbox.volume_path(foreign)) == untouched
    assert sandbox.volume_id("c") == copy
    assert set_aside(sandbox, copy) == 1
    assert before.members["c"] not in after.member_ids
    assert writer.lost() == []
    assert sandbox.etcd().get("/foreign", via="c") == {}


@pytest.mark.sandbox(config={"etcd": {"main": {"volume": {"policy": "refuse"}}}})
def test_policy_refuse_holds_until_one_volume_is_left(sandbox):
    copies = [sandbox.copy_volume("c") for _ in range(2)]
    sandbox.terminate("c", lose_volume=True)
    hold = sandbox.wait_for_hold("ambiguous-volume")
    assert all(copy in f"{hold.text} {hold.because}" for copy in copies)
    assert not any(volume["Attachments"] for volume in sandbox.volumes("c").values())

    sandbox.cloud.client("ec2").delete_volume(VolumeId=copies[1])
    sandbox.sweep(wait=False)
    sandbox.wait_until_healthy()
    assert sandbox.volume_id("c") == copies[0]


def test_a_removed_members_data_is_set_aside(sandbox):
    before, volume = sandbox.health(), sandbox.volume_id("c")
    with sandbox.writer() as writer:
        with sandbox.withheld("agent"):
            sandbox.terminate("c")
            sandbox.remove_member(before.members["c"], via="a")
        after = sandbox.wait_until_healthy()
    assert before.members["c"] not in after.member_ids
    assert sandbox.volume_id("c") == volume
    assert set_aside(sandbox, volume) == 1
    assert sandbox.machine("c").service("etcd-main").starts == 1
    assert writer.lost() == []


@pytest.mark.sandbox(group_per_slot=True, zones=1)
def test_with_a_group_per_slot_each_replacement_takes_its_groups_slot(sandbox):
    before = sandbox.health()
    sandbox.terminate("b", "c")
    assert sandbox.wait_until_healthy().members == before.members
    for slot in "abc":
        assert sandbox.machine(slot).instance.group == f"prod-master-{slot}"


@pytest.mark.sandbox(etcd_clusters=("main", "events"), zones=1)
def test_two_masters_lost_in_one_zone_each_get_one_slots_pair(sandbox):
    def pairs():
        return {(s, e): sandbox.volume_id(s, e) for s in "bc" for e in ("main", "events")}

    volumes = pairs()
    members = {etcd: sandbox.member_ids(etcd) for etcd in ("main", "events")}
    with sandbox.writer("main") as main, sandbox.writer("events") as events:
        sandbox.terminate("b", "c")
        after = sandbox.wait_until_healthy()
    assert pairs() == volumes
    for (slot, etcd), volume in volumes.items():
        (attachment,) = sandbox.volumes(slot, etcd)[volume]["Attachments"]
        assert attachment["InstanceId"] == after.instances[slot]
    assert {etcd: sandbox.member_ids(etcd) for etcd in members} == members
    assert main.lost() == events.lost() == []


@pytest.mark.sandbox(hooks=False, schedules=False)
def test_without_events_or_hooks_the_sweep_repairs(sandbox):
    before = sandbox.health()
    sandbox.cloud.events.drop()
    sandbox.cloud.client("ec2").terminate_instances(InstanceIds=[before.instances["c"]])
    sandbox.wait_for_launch(3)
    sandbox.settle()
    assert sandbox.volumes("c").popitem()[1]["Attachments"] == []
    sandbox.sweep(wait=False)
    assert sandbox.wait_until_healthy().members == before.members


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path: (path.stat().st_size, path.stat().st_mtime_ns) for path in files}


def set_aside(sandbox, volume):
    return len(list(sandbox.volume_path(volume).glob("set-aside/*/member/wal")))
