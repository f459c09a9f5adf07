"""The simulated Auto Scaling: capacity, hooks, warm pools and refreshes."""

import pytest

from tests.adapters.cloud.rig import instance, reach, refused, until

pytestmark = pytest.mark.servers

GROUP = {"AutoScalingGroupName": "masters"}
LAUNCH, TERMINATE = "requorum-launch", "requorum-terminate"


def members(scaling, key="LifecycleState"):
    (group,) = scaling.describe_auto_scaling_groups()["AutoScalingGroups"]
    return {one["InstanceId"]: one[key] for one in group["Instances"]}


def in_state(scaling, state, count=1):
    def found():
        ids = [name for name, now in members(scaling).items() if now == state]
        return len(ids) == count and ids

    return until(found)


def complete(scaling, hook, instance_id, result="CONTINUE"):
    scaling.complete_lifecycle_action(
        **GROUP, LifecycleHookName=hook, InstanceId=instance_id, LifecycleActionResult=result
    )


def hooked(cloud, scaling, size):
    ids = cloud.create_group("masters", size, hooks=True)
    for instance_id in ids:
        complete(scaling, LAUNCH, instance_id)
    return ids


def replacement(scaling, known, state="InService"):
    def found():
        return next((i for i, s in members(scaling).items() if i not in known and s == state), None)

    return until(found)


def events_about(cloud, instance_id):
    return [e for e in cloud.events.sent if e["detail"].get("EC2InstanceId") == instance_id]


def test_a_lost_or_unhealthy_instance_is_replaced_in_its_zone(cloud, ec2, scaling, machines):
    ids = cloud.create_group("masters", 3, tags={"role": "master"})
    assert tuple(members(scaling, "AvailabilityZone").values()) == cloud.zones
    ec2.terminate_instances(InstanceIds=[ids[2]])
    ids.append(replacement(scaling, ids))
    scaling.set_instance_health(InstanceId=ids[1], HealthStatus="Unhealthy")
    replacement(scaling, ids)
    reach(ec2, ids[1], "terminated")
    assert [one.zone[-1] for one in machines.booted()] == list("abccb")
    assert machines.booted()[-1].tags == {"role": "master", "aws:autoscaling:groupName": "masters"}
    assert [event["detail-type"] for event in events_about(cloud, ids[2])] == [
        "EC2 Instance Launch Successful",
        "EC2 Instance Terminate Successful",
    ]


def test_a_stopped_instance_is_replaced_after_the_health_check(cloud, ec2, scaling):
    ids = cloud.create_group("masters", 1)
    cloud.delays.health_check = 0
    ec2.stop_instances(InstanceIds=ids)
    replacement(scaling, ids)
    assert instance(ec2, reach(ec2, ids[0], "terminated"))["PrivateDnsName"] == ""


def test_launches_can_be_held_failed_and_placed(cloud, ec2, scaling):
    a, b = cloud.create_group("masters", 2)
    address = instance(ec2, b)["PrivateIpAddress"]
    cloud.launches.hold()
    ec2.terminate_instances(InstanceIds=[a, b])
    until(lambda: not members(scaling))
    cloud.launches.fail("masters")
    cloud.launches.place("masters", ip=address)
    cloud.launches.place("masters", zone="eu-west-1c")
    cloud.launches.release()
    first, _ = in_state(scaling, "InService", 2)
    assert instance(ec2, first)["PrivateIpAddress"] == address
    assert list(members(scaling, "AvailabilityZone").values()) == ["eu-west-1b", "eu-west-1c"]
    assert "EC2 Instance Launch Unsuccessful" in [e["detail-type"] for e in cloud.events.sent]


def test_scale_in_spares_the_protected_and_a_decrement_launches_nothing(cloud, scaling, machines):
    a, b, c = cloud.create_group("masters", 3)
    scaling.set_instance_protection(**GROUP, InstanceIds=[a, c], ProtectedFromScaleIn=True)
    scaling.set_desired_capacity(**GROUP, DesiredCapacity=1)
    until(lambda: b not in members(scaling))
    assert members(scaling) == {a: "InService", c: "InService"}
    scaling.update_auto_scaling_group(**GROUP, MinSize=2)
    with refused("ValidationError", "minSize"):
        scaling.terminate_instance_in_auto_scaling_group(
            InstanceId=a, ShouldDecrementDesiredCapacity=True
        )
    scaling.update_auto_scaling_group(**GROUP, MinSize=0)
    scaling.terminate_instance_in_auto_scaling_group(
        InstanceId=a, ShouldDecrementDesiredCapacity=True
    )
    until(lambda: members(scaling) == {c: "InService"})
    assert len(machines.booted()) == 3


def test_a_launch_hook_holds_a_booted_instance_until_it_is_completed_once(cloud, ec2, scaling):
    (master,) = cloud.create_group("masters", 1, hooks=True)
    assert members(scaling) == {master: "Pending:Wait"}
    assert instance(ec2, master)["State"]["Name"] == "running"
    (event,) = events_about(cloud, master)
    assert event["detail-type"] == "EC2 Instance-launch Lifecycle Action"
    action = {**GROUP, "LifecycleHookName": LAUNCH}
    action["LifecycleActionToken"] = event["detail"]["LifecycleActionToken"]
    scaling.record_lifecycle_action_heartbeat(**action)
    scaling.complete_lifecycle_action(**action, LifecycleActionResult="CONTINUE")
    assert members(scaling) == {master: "InService"}
    with refused("ValidationError", f"No active Lifecycle Action found with instance ID {master}"):
        complete(scaling, LAUNCH, master)
    with refused("ValidationError", "No active Lifecycle Action found with token"):
        scaling.record_lifecycle_action_heartbeat(**action)


def test_old_and_new_overlap_while_a_terminate_hook_is_held(cloud, ec2, scaling):
    (old,) = hooked(cloud, scaling, 1)
    scaling.set_instance_health(InstanceId=old, HealthStatus="Unhealthy")
    new = replacement(scaling, [old], "Pending:Wait")
    assert members(scaling)[old] == "Terminating:Wait"
    assert instance(ec2, old)["State"]["Name"] == "running"
    complete(scaling, TERMINATE, old, "ABANDON")
    until(lambda: list(members(scaling)) == [new])
    complete(scaling, LAUNCH, new, "ABANDON")
    assert members(scaling)[new] == "Terminating:Wait"


def test_terminating_through_ec2_fires_the_hook_after_the_machine_is_gone(cloud, ec2, scaling):
    (old,) = hooked(cloud, scaling, 1)
    ec2.terminate_instances(InstanceIds=[old])
    reach(ec2, old, "terminated")
    assert in_state(scaling, "Terminating:Wait") == [old]
    cloud.expire_hook(old)
    assert old not in members(scaling)


def test_a_hook_times_out_and_heartbeats_hold_it_only_up_to_the_limit(cloud, scaling, monkeypatch):
    monkeypatch.setattr("requorum_sandbox.cloud.lifecycle._MAX_HOLD", 0.3)
    (silent,) = cloud.create_group("masters", 1, hooks=True)
    in_state(scaling, "InService")
    scaling.set_desired_capacity(**GROUP, DesiredCapacity=2)

    def beat_until_refused():
        try:
            for master in set(members(scaling)) - {silent}:
                scaling.record_lifecycle_action_heartbeat(
                    **GROUP, LifecycleHookName=LAUNCH, InstanceId=master
                )
        except scaling.exceptions.ClientError:
            return list(members(scaling).values()) == ["InService", "InService"]

    assert until(beat_until_refused)


def test_an_instance_launches_into_the_warm_pool_and_later_into_service(cloud, ec2, scaling):
    (old,) = hooked(cloud, scaling, 1)
    scaling.put_warm_pool(**GROUP, MaxGroupPreparedCapacity=2)

    def waiting():
        pool = scaling.describe_warm_pool(**GROUP)["Instances"]
        return [one["InstanceId"] for one in pool if one["LifecycleState"] == "Warmed:Pending:Wait"]

    (warm,) = until(waiting)
    assert list(members(scaling)) == [old]
    complete(scaling, LAUNCH, warm)
    reach(ec2, warm, "stopped")
    ec2.terminate_instances(InstanceIds=[old])
    assert in_state(scaling, "Pending:Wait") == [warm]
    actions = [e["detail"] for e in events_about(cloud, warm) if "Action" in e["detail-type"]]
    assert [(one["Origin"], one["Destination"]) for one in actions] == [
        ("EC2", "WarmPool"),
        ("WarmPool", "AutoScalingGroup"),
    ]
    assert until(waiting) != [warm]


@pytest.mark.parametrize("launch_first", [True, False])
def test_a_refresh_replaces_one_instance_at_a_time(cloud, scaling, launch_first):
    known = hooked(cloud, scaling, 3)
    percent = {"MinHealthyPercentage": 100, "MaxHealthyPercentage": 110} if launch_first else {}
    scaling.start_instance_refresh(**GROUP, Preferences=percent)
    with refused("InstanceRefreshInProgress"):
        scaling.start_instance_refresh(**GROUP)
    for turn, old in enumerate(known[:3]):
        known.append(new := replacement(scaling, known, "Pending:Wait"))
        states, zones = members(scaling), members(scaling, "AvailabilityZone")
        assert states[old] == ("InService" if launch_first else "Terminating:Wait")
        assert all(states[later] == "InService" for later in known[turn + 1 : 3])
        assert zones[new] == zones[old]
        complete(scaling, LAUNCH, new)
        until(lambda old=old: members(scaling)[old] == "Terminating:Wait")
        complete(scaling, TERMINATE, old)

    def status():
        return scaling.describe_instance_refreshes(**GROUP)["InstanceRefreshes"][0]["Status"]

    until(lambda: status() == "Successful")
    assert members(scaling) == dict.fromkeys(known[3:], "InService")
