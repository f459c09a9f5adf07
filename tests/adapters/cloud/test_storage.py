"""What the cloud adds to moto's DynamoDB and S3."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from requorum_sandbox.cloud import Cloud
from tests.adapters.cloud.rig import RecordingMachines, item, refused

pytestmark = pytest.mark.servers


def add(table, key, **more):
    update = {"UpdateExpression": "ADD n :one", "ExpressionAttributeValues": {":one": {"N": "1"}}}
    return {"Update": {"TableName": table, "Key": item(key), **update, **more}}


def contents(dynamodb, table):
    return {one["pk"]["S"]: int(one["n"]["N"]) for one in dynamodb.scan(TableName=table)["Items"]}


def test_of_many_concurrent_conditional_transactions_one_wins_each_round(cloud, stack):
    dynamodb = cloud.client("dynamodb")
    # botocore makes its exception classes on first use, and each thread could get its own.
    cancelled = dynamodb.exceptions.TransactionCanceledException

    def claim(turn):
        put = {
            "Item": item(f"round-{turn}", n=0),
            "ConditionExpression": "attribute_not_exists(pk)",
        }
        with suppress(cancelled):
            return dynamodb.transact_write_items(
                TransactItems=[add(stack.table, "wins"), {"Put": {"TableName": stack.table, **put}}]
            )

    with ThreadPoolExecutor(16) as pool:
        won = list(filter(None, pool.map(claim, [turn for turn in range(10) for _ in range(16)])))
    assert len(won) == contents(dynamodb, stack.table)["wins"] == 10


def test_a_cancelled_transaction_leaves_nothing_and_a_repeated_one_applies_once(cloud, stack):
    dynamodb, table = cloud.client("dynamodb"), stack.table
    for key in ("updated", "replaced", "deleted"):
        dynamodb.put_item(TableName=table, Item=item(key, n=0))
    changes = [
        add(table, "updated"),
        add(table, "new"),
        {"Put": {"TableName": table, "Item": item("replaced", n=5)}},
        {"Delete": {"TableName": table, "Key": item("deleted")}},
    ]
    with refused("TransactionCanceledException"):
        failing = add(table, "absent", ConditionExpression="attribute_exists(pk)")
        dynamodb.transact_write_items(TransactItems=[*changes, failing])
    assert contents(dynamodb, table) == {"updated": 0, "replaced": 0, "deleted": 0}
    for _ in range(2):
        dynamodb.transact_write_items(TransactItems=changes, ClientRequestToken="once")
    assert contents(dynamodb, table) == {"updated": 1, "new": 1, "replaced": 5}


def test_every_type_is_read_back_and_a_query_pages_through_its_own_partition(cloud, stack):
    dynamodb, table = cloud.client("dynamodb"), {"TableName": stack.table}
    plain = {"b": {"B": b"\xff"}, "n": {"N": str(2**64 - 1)}, "s": {"S": "\u00e9"}}
    plain |= {"no": {"BOOL": False}, "null": {"NULL": True}, "bs": {"BS": [b"\x00"]}}
    values = plain | {"m": {"M": plain}, "l": {"L": list(plain.values())}}
    for pk, sk in ["b2", "a1", "b1", "b3", "c1"]:
        dynamodb.put_item(**table, Item=item(pk, sk) | values)

    def query(pk):
        pages = dynamodb.get_paginator("query").paginate(
            **table,
            KeyConditionExpression="sk > :from AND pk = :pk",
            ExpressionAttributeValues={":pk": {"S": pk}, ":from": {"S": "1"}},
            PaginationConfig={"PageSize": 1},
        )
        return pages.build_full_result()["Items"]

    assert (query("b"), query("z")) == ([item("b", sk) | values for sk in "23"], [])
    assert dynamodb.get_item(**table, Key=item("a", "1"))["Item"] == item("a", "1") | values
    assert "Item" not in dynamodb.get_item(**table, Key=item("z"))
    batch = dynamodb.batch_get_item(
        RequestItems={stack.table: {"Keys": [item("c", "1"), item("z")]}}
    )
    assert batch["Responses"] == {stack.table: [item("c", "1") | values]}


def test_s3_keeps_parts_and_conditions_and_a_closed_cloud_leaves_nothing(cloud, tmp_path):
    place = {"CreateBucketConfiguration": {"LocationConstraint": cloud.region}}
    target = {"Bucket": "snapshots", "Key": "prod/03:04 a+b.db"}
    for _ in range(2):
        with Cloud(RecordingMachines(), tmp_path) as other:
            s3 = other.client("s3")
            assert s3.list_buckets()["Buckets"] == []
            s3.create_bucket(Bucket="snapshots", **place)
            upload = {**target, "UploadId": s3.create_multipart_upload(**target)["UploadId"]}
            tag = s3.upload_part(**upload, PartNumber=1, Body=bytes(range(256)))["ETag"]
            parts = {"Parts": [{"PartNumber": 1, "ETag": tag}]}
            s3.complete_multipart_upload(**upload, MultipartUpload=parts)
            with refused("PreconditionFailed"):
                s3.put_object(**target, Body=b"", IfNoneMatch="*")
            assert s3.head_object(**target)["ContentLength"] == 256
            assert s3.get_object(**target)["Body"].read() == bytes(range(256))
            assert cloud.client("s3").list_buckets()["Buckets"] == []
