from pathlib import Path

import pytest

from requorum.adapters.clusters import BucketClusters
from requorum.adapters.secrets import read_secret
from requorum.cluster_file import MAX_BYTES
from requorum.model.errors import BadInput, NotRegistered, Refused, Unavailable

FILE = (Path(__file__).parents[3] / "examples/clusters/kops.yaml").read_text()


@pytest.fixture
def upload(aws):
    where = {"LocationConstraint": "eu-west-1"}
    aws.clients.s3.create_bucket(Bucket="bucket", CreateBucketConfiguration=where)
    return lambda key, text=FILE: aws.clients.s3.put_object(Bucket="bucket", Key=key, Body=text)


def test_a_file_is_parsed_once_and_never_served_stale(aws, upload):
    clusters = BucketClusters(aws.clients, "bucket")
    upload("clusters/kops.yaml")
    assert clusters.load("kops") is clusters.load("kops")
    upload("clusters/kops.yaml", FILE.replace("dry_run: true", "dry_run: false"))
    assert clusters.load("kops").dry_run is False
    aws.fail("GetObject", "SlowDown", status=503)
    with pytest.raises(Unavailable):
        clusters.load("kops")
    upload("clusters/kops.yaml", "version: [")
    with pytest.raises(BadInput, match="line 1"):
        clusters.load("kops")
    aws.clients.s3.delete_object(Bucket="bucket", Key="clusters/kops.yaml")
    with pytest.raises(NotRegistered, match="requorum register"):
        clusters.load("kops")


@pytest.mark.parametrize(
    ("text", "message"),
    [(FILE, "name: clusters/copy.yaml says kops"), ("#" * (MAX_BYTES + 1), "the limit is")],
    ids=["a copy under another name", "too large"],
)
def test_a_wrong_file_is_refused(aws, upload, text, message):
    upload("clusters/copy.yaml", text)
    with pytest.raises(BadInput, match=message):
        BucketClusters(aws.clients, "bucket").load("copy")


def test_a_file_that_would_never_be_swept_is_pointed_out(aws, upload):
    for key in ("clusters/", "clusters/a.yaml", "clusters/b.yml", "clusters/old/c.yaml", "d.yaml"):
        upload(key)
    strays = ["clusters/b.yml", "clusters/old/c.yaml"]
    assert BucketClusters(aws.clients, "bucket").listing() == (["a"], strays)


def test_a_secret_is_read_as_it_is_now(aws):
    secrets = aws.clients.secretsmanager
    secrets.create_secret(Name="requorum/x", SecretString="old")
    secrets.put_secret_value(SecretId="requorum/x", SecretBinary=b"new")
    assert read_secret(aws.clients, "requorum/x") == "new"
    secrets.put_secret_value(SecretId="requorum/x", SecretBinary=b"\xffhidden")
    with pytest.raises(Refused, match="is not text") as raised:
        read_secret(aws.clients, "requorum/x")
    assert raised.value.__suppress_context__
    with pytest.raises(Refused, match="requorum/y: ResourceNotFoundException"):
        read_secret(aws.clients, "requorum/y")
