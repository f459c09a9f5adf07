"""The call log, and the faults that tests inject."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from botocore.exceptions import ConnectionClosedError, EndpointConnectionError

from requorum_sandbox.cloud import Match
from tests.adapters.cloud.rig import attach, new_volume, refused, run_instance, until, volume

pytestmark = pytest.mark.servers

CREATE = Match("ec2", "CreateVolume", "admin")
DESCRIBE = Match("ec2", "Describe*", "admin")
WRITE = Match(principal="probe", changing=True)


def volumes(ec2):
    return [one["VolumeId"] for one in ec2.describe_volumes()["Volumes"]]


def written(cloud, stack):
    items = cloud.client("dynamodb").scan(TableName=stack.table)["Items"]
    return sorted(one["pk"]["S"] for one in items)


def test_the_nth_call_fails_changes_nothing_and_is_logged(cloud, ec2):
    cloud.faults.fail(Match("ec2"), times=None)  # spares the administrator
    fault = cloud.faults.throttle(CREATE, nth=2)
    made = [new_volume(ec2)]
    with refused("RequestLimitExceeded"):
        new_volume(ec2, "eu-west-1b")
    made.append(new_volume(ec2))
    assert volumes(ec2) == made
    assert fault.wait().params["AvailabilityZone"] == "eu-west-1b"
    assert [(c.action, c.changing, c.error) for c in cloud.calls.list(since=1)] == [
        ("CreateVolume", True, "RequestLimitExceeded"),
        ("CreateVolume", True, None),
        ("DescribeVolumes", False, None),
    ]


def test_a_lost_reply_lands_and_a_held_call_lands_late(cloud, ec2):
    cloud.faults.lose_reply(CREATE)
    with pytest.raises(ConnectionClosedError):
        new_volume(ec2)
    held = cloud.faults.hold(CREATE)
    with ThreadPoolExecutor() as pool:
        late = pool.submit(new_volume, ec2)
        held.wait()
        assert len(volumes(ec2)) == 1
        held.release()
        assert late.result() == volumes(ec2)[1]
    cloud.faults.delay(DESCRIBE, 0.2)
    began = time.monotonic()
    volumes(ec2)
    assert time.monotonic() - began >= 0.2


def test_reads_can_be_stale_or_partial(cloud, ec2):
    master, disk = run_instance(ec2), new_volume(ec2)
    cloud.faults.stale(Match(principal="admin", containing="tag-key"))
    attach(ec2, disk, master)
    ec2.create_tags(Resources=[disk], Tags=[{"Key": "slot", "Value": "c"}])
    tagged = {"Filters": [{"Name": "tag-key", "Values": ["slot"]}]}
    assert [len(ec2.describe_volumes(**tagged)["Volumes"]) for _ in range(2)] == [0, 1]
    cloud.faults.omit(DESCRIBE, disk, times=2)
    assert disk not in volumes(ec2)
    with refused("InvalidVolume.NotFound"):
        volume(ec2, disk)
    assert disk in volumes(ec2)


def test_in_a_dark_zone_only_calls_that_name_other_zones_work(cloud):
    a, _, c = cloud.create_group("masters", 3)
    cloud.faults.dark_zone("eu-west-1c")
    # Any caller but the administrator will do: IAM's refusal shows that the fault let it pass.
    ec2 = cloud.client_as(cloud.environment(a), "ec2")
    for ids, code in [([], "Unavailable"), ([a, c], "Unavailable"), ([a], "UnauthorizedOperation")]:
        with refused(code):
            ec2.describe_instances(InstanceIds=ids)


def test_the_endpoint_goes_down_and_comes_back_with_its_state(cloud, ec2):
    disk = new_volume(ec2)
    cloud.go_down()
    with pytest.raises((EndpointConnectionError, ConnectionClosedError)):
        volumes(ec2)
    with pytest.raises(EndpointConnectionError):
        volumes(ec2)
    cloud.come_up()
    assert volumes(ec2) == [disk]


@pytest.mark.parametrize(("when", "landed"), [("before", ["a"]), ("after", ["a", "b"])])
def test_a_function_is_killed_or_frozen_at_a_call(cloud, stack, when, landed):
    cloud.faults.kill(WRITE, when=when, nth=2)
    assert "ExitError" in cloud.functions.invoke("probe", {"write": ["a", "b", "c"]}).error
    assert written(cloud, stack) == landed
    frozen = cloud.faults.freeze(WRITE, when=when, nth=2)
    cloud.functions.enqueue("probe", b'{"write": ["a", "b", "c"]}')
    frozen.wait()
    (running,) = cloud.functions.running()

    def stopped():
        with open(f"/proc/{running.pid}/status") as status:
            return "(stopped)" in status.read()

    until(stopped)
    assert written(cloud, stack) == landed
    frozen.release()
    cloud.functions.wait_idle()
    assert (running.error, written(cloud, stack)) == (None, ["a", "b", "c"])
