"""The simulated EC2 and EBS keep AWS's rules, and drive the machines."""

import pytest

from tests.adapters.cloud.rig import (
    attach,
    instance,
    new_volume,
    reach,
    refused,
    run_instance,
    tags,
    until,
    volume,
)

pytestmark = pytest.mark.servers


def test_an_attachment_is_refused_with_the_code_that_aws_gives(cloud, ec2, machines):
    here, dead = run_instance(ec2), run_instance(ec2)
    ec2.terminate_instances(InstanceIds=[dead])
    cloud.delays.boot = 600
    pending = ec2.run_instances(MinCount=1, MaxCount=1)["Instances"][0]["InstanceId"]
    used, free, far = new_volume(ec2), new_volume(ec2), new_volume(ec2, "eu-west-1b")
    attach(ec2, used, here)
    for code, volume_id, instance_id, device in [
        ("VolumeInUse", used, here, "/dev/sdg"),
        ("InvalidVolume.ZoneMismatch", far, here, "/dev/sdg"),
        ("IncorrectState", free, dead, "/dev/sdg"),
        ("IncorrectState", free, pending, "/dev/sdg"),
        ("InvalidParameterValue", free, here, "/dev/xvdf"),
        ("InvalidVolume.NotFound", "vol-1", here, "/dev/sdg"),
        ("InvalidInstanceID.NotFound", free, "i-1", "/dev/sdg"),
    ]:
        with refused(code):
            ec2.attach_volume(VolumeId=volume_id, InstanceId=instance_id, Device=device)
    assert [c for c in machines.calls if c[0] == "attach"] == [("attach", used, here, "/dev/sdf")]


def test_a_detach_must_name_the_holder(ec2, machines):
    holder, other, disk = run_instance(ec2), run_instance(ec2), new_volume(ec2)
    with refused("IncorrectState"):
        ec2.detach_volume(VolumeId=disk)
    attach(ec2, disk, holder)
    with refused("InvalidAttachment.NotFound"):
        ec2.detach_volume(VolumeId=disk, InstanceId=other)
    with refused("VolumeInUse"):
        ec2.delete_volume(VolumeId=disk)
    assert ec2.detach_volume(VolumeId=disk, InstanceId=holder)["State"] == "detaching"
    until(lambda: volume(ec2, disk)["State"] == "available")
    assert machines.calls[-1] == ("detach", disk, holder)


def test_a_client_token_makes_one_volume_and_a_dry_run_none(ec2):
    assert new_volume(ec2, ClientToken="t") == new_volume(ec2, ClientToken="t")
    with refused("IdempotentParameterMismatch"):
        new_volume(ec2, "eu-west-1b", ClientToken="t")
    with refused("DryRunOperation"):
        new_volume(ec2, DryRun=True)
    assert len(ec2.describe_volumes()["Volumes"]) == 1


def test_termination_frees_or_deletes_volumes_and_then_the_instance_vanishes(cloud, ec2, machines):
    named = [{"ResourceType": "instance", "Tags": tags({"Name": "c"})}]
    lost = run_instance(ec2, TagSpecifications=named)
    address = instance(ec2, lost)["PrivateIpAddress"]
    kept, doomed = new_volume(ec2), new_volume(ec2)
    attach(ec2, kept, lost)
    attach(ec2, doomed, lost, "/dev/sdg")
    mapping = {"DeviceName": "/dev/sdg", "Ebs": {"DeleteOnTermination": True}}
    ec2.modify_instance_attribute(InstanceId=lost, BlockDeviceMappings=[mapping])
    machines.calls.clear()
    ec2.terminate_instances(InstanceIds=[lost])
    remains = instance(ec2, reach(ec2, lost, "terminated"))
    assert not {"PrivateIpAddress", "SubnetId", "Tags"} & remains.keys()
    assert [(v["VolumeId"], v["State"]) for v in ec2.describe_volumes()["Volumes"]] == [
        (kept, "available")
    ]
    assert machines.calls == [
        ("destroy", lost),
        ("detach", kept, lost),
        ("detach", doomed, lost),
        ("delete_storage", doomed),
    ]
    cloud.forget(lost)
    heir = run_instance(ec2, PrivateIpAddress=address)
    with refused("InvalidInstanceID.NotFound"):
        ec2.describe_instances(InstanceIds=[heir, lost])
    listed = ec2.describe_instances(Filters=[{"Name": "instance-id", "Values": [heir, lost]}])
    assert [r["Instances"][0]["InstanceId"] for r in listed["Reservations"]] == [heir]


def test_stop_start_and_reboot_keep_the_address_and_the_volume(cloud, ec2, machines):
    master, disk = run_instance(ec2, UserData="echo hello"), new_volume(ec2)
    attach(ec2, disk, master)
    ec2.stop_instances(InstanceIds=[master])
    reach(ec2, master, "stopped")
    ec2.start_instances(InstanceIds=[master])
    reach(ec2, master, "running")
    ec2.reboot_instances(InstanceIds=[master])
    assert [call[0] for call in machines.calls[-3:]] == ["power_off", "boot", "reboot"]
    first, second = machines.booted()
    assert (first.private_ip, first.user_data) == (second.private_ip, "echo hello")
    assert volume(ec2, disk)["Attachments"][0]["State"] == "attached"
    states = [event["detail"]["state"] for event in cloud.events.sent]
    assert states == ["pending", "running", "stopping", "stopped", "pending", "running"]


def test_snapshots_and_copies_carry_contents_but_no_tags(ec2, machines):
    source = new_volume(ec2, tagged={"slot": "c"})
    snapshot = ec2.create_snapshot(VolumeId=source)["SnapshotId"]
    restored = new_volume(ec2, "eu-west-1b", SnapshotId=snapshot)
    clone = ec2.copy_volumes(SourceVolumeId=source)["Volumes"][0]["VolumeId"]
    assert machines.calls[1:] == [
        ("snapshot_volume", source, snapshot),
        ("create_volume", restored, snapshot),
        ("create_volume", clone, source),
    ]
    assert volume(ec2, restored)["SnapshotId"] == snapshot
    assert volume(ec2, clone)["SourceVolumeId"] == source
    assert "Tags" not in volume(ec2, restored) | volume(ec2, clone)
    copy = ec2.copy_snapshot(SourceSnapshotId=snapshot, SourceRegion="eu-west-1")["SnapshotId"]
    assert ec2.describe_snapshots(SnapshotIds=[copy])["Snapshots"][0]["VolumeId"] == "vol-ffffffff"


def test_an_attachment_can_stick_and_a_volume_can_outstay_its_instance(cloud, ec2, machines):
    master, stuck, pinned = run_instance(ec2), new_volume(ec2), new_volume(ec2)
    cloud.stick_attachments()
    ec2.attach_volume(VolumeId=stuck, InstanceId=master, Device="/dev/sdg")
    attach(ec2, pinned, master)
    assert volume(ec2, stuck)["Attachments"][0]["State"] == "attaching"
    cloud.pin_volume(pinned)
    ec2.terminate_instances(InstanceIds=[master])
    reach(ec2, master, "terminated")
    assert [volume(ec2, disk)["State"] for disk in (stuck, pinned)] == ["available", "in-use"]
    cloud.unpin_volume(pinned)
    assert volume(ec2, pinned)["State"] == "available"
    assert [call for call in machines.calls if stuck in call] == [("create_volume", stuck, None)]


def test_filters_and_tags(ec2):
    a, b = (new_volume(ec2, tagged={"etcd": f"{slot}/a,b", "role": "1"}) for slot in "ab")

    def found(**filters):
        asked = [{"Name": f"tag:{key}", "Values": values} for key, values in filters.items()]
        pages = ec2.get_paginator("describe_volumes").paginate(
            Filters=asked, PaginationConfig={"PageSize": 1}
        )
        return list(pages.search("Volumes[].VolumeId"))

    assert found(etcd=["a/*"]) == [a]
    assert found(etcd=["a/*", "?/a,b"], role=["1"]) == [a, b]
    assert found(etcd=["A/*"]) == found(etcd=["[ab]/*"]) == found(etcd=["*"], role=["2"]) == []
    with refused("InvalidParameterCombination"):
        ec2.describe_volumes(VolumeIds=[a], MaxResults=5)
    with refused("TagLimitExceeded"):
        ec2.create_tags(Resources=[a], Tags=tags({f"k{n}": "" for n in range(49)}))
    ec2.delete_tags(Resources=[a, b], Tags=tags({"etcd": "a/a,b"}))
    assert found(etcd=["*"]) == [b]
    ec2.delete_tags(Resources=[b])
    assert found(role=["1"]) == [a]


def test_the_vpc_has_dhcp_options_and_an_instance_has_more_addresses(cloud, ec2):
    cloud.set_domain("Corp.Example. lab.example")
    options_id = ec2.describe_vpcs(VpcIds=[cloud.vpc_id])["Vpcs"][0]["DhcpOptionsId"]
    (options,) = ec2.describe_dhcp_options(DhcpOptionsIds=[options_id])["DhcpOptions"]
    domain = {"Key": "domain-name", "Values": [{"Value": "Corp.Example. lab.example"}]}
    assert domain in options["DhcpConfigurations"]
    master = run_instance(ec2)
    cloud.add_addresses(master, ["198.18.1.200"], ["2001:db8::1"], "192.0.2.7")
    (interface,) = instance(ec2, master)["NetworkInterfaces"]
    assert interface["PrivateIpAddresses"][1]["PrivateIpAddress"] == "198.18.1.200"
    assert interface["Ipv6Addresses"] == [{"Ipv6Address": "2001:db8::1"}]
    assert interface["Association"]["PublicIp"] == "192.0.2.7"
