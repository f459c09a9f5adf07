"""What template.yaml's own policies allow and refuse, call by call."""

import pytest

from requorum_sandbox.cloud import Cloud
from requorum_sandbox.cloud.access import LOG_VARIABLE, Principal
from tests.adapters.cloud.rig import (
    RecordingMachines,
    change,
    item,
    new_volume,
    refused,
    run_instance,
    tags,
)

pytestmark = pytest.mark.servers

OPTED_IN = {"requorum:managed": "true"}


@pytest.fixture(scope="module")
def account(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cloud")
    with pytest.MonkeyPatch.context() as patch, Cloud(RecordingMachines(), folder) as cloud:
        patch.delenv(LOG_VARIABLE, raising=False)
        cloud.zone = cloud.create_zone("example.internal")
        cloud.events.drop()
        cloud.stack = cloud.deploy(
            parameters={"HostedZoneIds": cloud.zone}, runtime="cold", schedules=False
        )
        cloud.masters = cloud.create_group("masters", 2, tags=OPTED_IN)
        yield cloud


def as_master(account, index, service):
    return account.client_as(account.environment(account.masters[index]), service)


def as_function(account, name, service):
    function = account.functions.find(name)
    principal = Principal(name, function.role, name, function.arn)
    return account.client_as(account.access.credentials(principal), service)


def test_an_instance_can_write_its_own_report_and_nothing_else(account):
    mine, theirs = (as_master(account, n, "sts").get_caller_identity()["UserId"] for n in (0, 1))
    assert mine.split(":") == [theirs.split(":")[0], account.masters[0]]
    dynamodb, table = as_master(account, 0, "dynamodb"), {"TableName": account.stack.table}
    own = {"Item": item(mine, "report")}
    dynamodb.put_item(**table, **own)
    assignments = [f"instance#{instance_id}" for instance_id in account.masters]
    for pk in [theirs, f"{mine}0", *assignments, "cluster#prod", "lease#prod", "journal#prod"]:
        other = {"Item": item(pk)}
        with refused("AccessDeniedException"):
            dynamodb.put_item(**table, **other)
        with refused("AccessDeniedException"):
            dynamodb.update_item(**table, Key=item(pk))
        with refused("AccessDeniedException"):
            dynamodb.delete_item(**table, Key=item(pk))
        with refused("AccessDeniedException"):
            dynamodb.transact_write_items(TransactItems=[{"Put": table | i} for i in (own, other)])
        with refused("AccessDeniedException"):
            both = [{"PutRequest": own}, {"PutRequest": other}]
            dynamodb.batch_write_item(RequestItems={account.stack.table: both})
    stored = account.client("dynamodb").scan(**table)["Items"]
    assert [one["pk"]["S"] for one in stored] == [mine]


def test_an_instance_reads_assignments_but_not_the_ledger_the_cluster_file_or_a_secret(account):
    def query(pk):
        return as_master(account, 0, "dynamodb").query(
            TableName=account.stack.table,
            KeyConditionExpression="#k = :k",
            ExpressionAttributeNames={"#k": "pk"},
            ExpressionAttributeValues={":k": {"S": pk}},
        )

    assert query(f"instance#{account.masters[0]}")["Items"] == []
    with refused("AccessDeniedException"):
        query("cluster#prod")
    with refused("AccessDeniedException"):
        as_master(account, 0, "secretsmanager").get_secret_value(SecretId="requorum/prod/etcd")
    s3, bucket = as_master(account, 0, "s3"), account.stack.bucket
    with refused("AccessDenied", "s3:PutObject"):
        s3.put_object(Bucket=bucket, Key="snapshots/prod/forged", Body=b"")
    with refused("AccessDenied", "s3:GetObject"):
        s3.get_object(Bucket=bucket, Key="clusters/prod.yaml")


def test_a_missing_object_is_a_refusal_to_those_who_may_not_list(account):
    with refused("AccessDenied", "s3:ListBucket"):
        as_master(account, 0, "s3").get_object(Bucket=account.stack.bucket, Key="snapshots/none")
    with refused("NoSuchKey"):
        s3 = as_function(account, "repair", "s3")
        s3.get_object(Bucket=account.stack.bucket, Key="clusters/none.yaml")


def test_repair_changes_only_volumes_and_instances_that_opted_in(account):
    admin, ec2 = account.client("ec2"), as_function(account, "repair", "ec2")
    ours, foreign = new_volume(ec2, tagged=OPTED_IN, Encrypted=True), new_volume(admin)
    master, stranger = account.masters[0], run_instance(admin)
    for call in [
        lambda: new_volume(ec2, Encrypted=True),
        lambda: new_volume(ec2, tagged=OPTED_IN),
        lambda: ec2.create_tags(Resources=[foreign], Tags=tags(OPTED_IN)),
        lambda: ec2.create_tags(Resources=[stranger], Tags=tags(OPTED_IN)),
        lambda: ec2.attach_volume(VolumeId=foreign, InstanceId=master, Device="/dev/sdf"),
        lambda: ec2.attach_volume(VolumeId=ours, InstanceId=stranger, Device="/dev/sdf"),
        lambda: ec2.create_tags(Resources=[foreign], Tags=tags(OPTED_IN), DryRun=True),
        lambda: ec2.delete_volume(VolumeId=ours),
        lambda: ec2.terminate_instances(InstanceIds=[master]),
    ]:
        with refused("UnauthorizedOperation"):
            call()
    attachment = {"VolumeId": ours, "InstanceId": master, "Device": "/dev/sdf"}
    account.access.revoke("ec2:Attach*")
    with refused("UnauthorizedOperation"):
        ec2.attach_volume(**attachment)
    account.access.restore()
    assert ec2.attach_volume(**attachment)["State"] == "attaching"


def test_repair_steers_only_groups_that_opted_in(account):
    (worker,) = account.create_group("workers", 1)
    scaling = as_function(account, "repair", "autoscaling")
    scaling.set_instance_health(InstanceId=account.masters[0], HealthStatus="Healthy")
    with refused("AccessDenied"):
        scaling.set_instance_health(InstanceId=worker, HealthStatus="Unhealthy")
    with refused("AccessDenied"):
        scaling.set_desired_capacity(AutoScalingGroupName="workers", DesiredCapacity=0)


def test_repair_changes_only_the_named_records_of_the_named_zones(account):
    def submit(zone, *changes):
        as_function(account, "repair", "route53").change_resource_record_sets(
            HostedZoneId=zone, ChangeBatch={"Changes": changes}
        )

    slot = change("UPSERT", "Etcd-A.example.internal.", "198.18.1.10")
    submit(account.zone, slot)
    for zone, other in [
        (account.zone, change("UPSERT", "www.example.internal", "198.18.1.10")),
        (account.zone, change("UPSERT", "etcd-b.example.internal", "ns.example", kind="NS")),
        (account.create_zone("internal"), slot),
    ]:
        with refused("AccessDenied"):
            submit(zone, slot, other)
    assert account.resolve("etcd-a.example.internal", "A").values == ("198.18.1.10",)


@pytest.mark.parametrize("name", ["instance_events", "lifecycle_events", "cloudwatch_events"])
def test_an_event_function_holds_no_secret_and_changes_nothing(account, name):
    with refused("AccessDeniedException"):
        as_function(account, name, "secretsmanager").get_secret_value(SecretId="requorum/prod/etcd")
    with refused("AccessDeniedException"):
        dynamodb = as_function(account, name, "dynamodb")
        dynamodb.put_item(TableName=account.stack.table, Item=item("cluster#prod"))


@pytest.mark.parametrize(
    ("warning", "function"),
    [
        ("spot_warning", "instance_events"),
        ("rebalance", "instance_events"),
        ("health", "instance_events"),
        ("alarm", "cloudwatch_events"),
    ],
)
def test_each_warning_is_routed_to_a_function_that_accepts_it(account, warning, function):
    event = getattr(account.events, warning)(account.masters[0])
    assert account.events.deliver(event) == [function]
    account.functions.wait_idle()
    assert account.functions.invocations()[-1].error is None
