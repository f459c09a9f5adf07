import threading

import pytest

from requorum.adapters.aws.scaling import AutoScaling
from requorum.model.errors import Conflict, Refused, Unavailable
from requorum.model.steps import CompleteHook, GrowGroup, Heartbeat, Protect, TerminateInstance
from requorum_sandbox.waiting import wait_for


@pytest.fixture
def scaling(aws):
    client = aws.clients.autoscaling
    client.create_launch_configuration(
        LaunchConfigurationName="master", ImageId="ami-12345678", InstanceType="m5.large"
    )
    client.create_auto_scaling_group(
        AutoScalingGroupName="masters",
        LaunchConfigurationName="master",
        MinSize=1,
        MaxSize=5,
        DesiredCapacity=2,
        AvailabilityZones=["eu-west-1a"],
    )
    aws.calls.clear()
    return AutoScaling(aws.clients)


def test_groups_at_rest_cost_one_call_and_a_missing_one_is_left_out(aws, scaling):
    assert scaling.groups([]) == {}
    (group,) = scaling.groups(["masters", "gone"]).values()
    assert (group.desired, len(group.instances), group.hook_limits) == (2, 2, None)
    assert len(aws.calls) == 1


def test_the_warm_pool_and_the_limits_of_hooks_are_read_when_they_matter(aws, scaling):
    def instance(instance_id, state):
        return {"InstanceId": instance_id, "LifecycleState": state, "AvailabilityZone": "z"}

    group = {"AutoScalingGroupName": "masters", "DesiredCapacity": 1, "MinSize": 1, "MaxSize": 1}
    group |= {
        "Instances": [instance("i-1", "Pending:Wait")],
        "WarmPoolConfiguration": {"MinSize": 1},
    }
    hooks = [{"LifecycleHookName": str(n), "HeartbeatTimeout": n} for n in (30, 7200)]
    aws.answer("DescribeAutoScalingGroups", {"AutoScalingGroups": [group]})
    aws.answer("DescribeWarmPool", {"Instances": [instance("i-2", "Warmed:Stopped")]})
    aws.answer("DescribeLifecycleHooks", {"LifecycleHooks": hooks})
    seen = scaling.groups(["masters"])["masters"]
    assert seen.instances["i-2"].lifecycle == "Warmed:Stopped"
    assert seen.hook_limits == {"30": 3000, "7200": 48 * 3600}


@pytest.fixture
def limits_while(aws, scaling):
    def read(state):
        instance = {"InstanceId": "i-1", "LifecycleState": state, "AvailabilityZone": "z"}
        group = {"AutoScalingGroupName": "masters", "Instances": [instance]}
        group |= {"DesiredCapacity": 1, "MinSize": 1, "MaxSize": 1}
        aws.answer("DescribeAutoScalingGroups", {"AutoScalingGroups": [group]})
        return scaling.groups(["masters"])["masters"].hook_limits

    return read


def test_hooks_that_were_read_ahead_for_nothing_are_not_waited_for(aws, limits_while):
    limits_while("Pending:Wait")
    returned, outlasted = threading.Event(), []

    def slowly(_arguments):
        outlasted.append(returned.wait(10))
        return True

    aws.answer("DescribeLifecycleHooks", {"LifecycleHooks": []}, when=slowly)
    limits_while("InService")
    returned.set()
    assert wait_for(lambda: outlasted, "the read of the hooks") == [True]


def test_hooks_read_ahead_are_fresh_and_fail_only_a_read_that_needs_them(aws, limits_while):
    for seconds in (30, 60):
        hooks = [{"LifecycleHookName": "launch", "HeartbeatTimeout": seconds}]
        aws.answer("DescribeLifecycleHooks", {"LifecycleHooks": hooks})
        assert limits_while("Pending:Wait") == {"launch": 100 * seconds}

    aws.fail("DescribeLifecycleHooks", "Throttling")
    assert [limits_while("InService"), limits_while("InService")] == [None, None]
    wait_for(lambda: len(aws.made("DescribeLifecycleHooks")) == 3, "one call for nothing")


@pytest.mark.parametrize(
    ("step", "call"),
    [(CompleteHook, "CompleteLifecycleAction"), (Heartbeat, "RecordLifecycleActionHeartbeat")],
)
def test_a_hook_that_no_longer_waits_is_no_error(aws, scaling, step, call):
    step = step(because="", group="masters", hook="launch", instance_id="i-1")
    aws.fail(call, "ValidationError", "No active Lifecycle Action found with instance ID i-1")
    scaling.apply(step)
    for code, kind in (("AccessDenied", Refused), ("Throttling", Unavailable)):
        aws.fail(call, code)
        with pytest.raises(kind):
            scaling.apply(step)


def test_growing_never_shrinks(scaling):
    for desired in (4, 3):
        scaling.apply(GrowGroup(because="", group="masters", desired=desired))
    assert scaling.groups(["masters"])["masters"].desired == 4


def test_the_chosen_instance_goes_while_the_other_is_protected(aws, scaling):
    stays, goes = scaling.groups(["masters"])["masters"].instances
    scaling.apply(Protect(because="", group="masters", instance_ids=(stays,), protected=True))
    terminate = TerminateInstance(because="", group="masters", instance_id=goes, decrement=True)
    scaling.apply(terminate)
    group = scaling.groups(["masters"])["masters"]
    assert (group.desired, list(group.instances), group.instances[stays].protected) == (
        1,
        [stays],
        True,
    )
    aws.fail("TerminateInstanceInAutoScalingGroup", "ValidationError", "Instance Id not found")
    with pytest.raises(Conflict):
        scaling.apply(terminate)
