"""The snapshot function, judged by S3 and etcdutl."""

import json
import signal
import time

import pytest
import yaml

from requorum_sandbox.cloud.calls import Match
from requorum_sandbox.sandbox import Sandbox
from requorum_sandbox.waiting import wait_for
from tests.scenarios.metrics import last_metric


def stored(sandbox, etcd="main"):
    """The keys, oldest first."""
    listing = sandbox.cloud.client("s3").list_objects_v2(
        Bucket=sandbox.stack.bucket, Prefix=f"snapshots/{sandbox.name}/{etcd}/"
    )
    return sorted(item["Key"] for item in listing.get("Contents", ()))


def on_schedule(sandbox):
    assert sandbox.cloud.events.tick(minutes=15)


@pytest.mark.xdist_group("snapshots")
class TestOneCluster:
    @pytest.fixture(scope="class")
    @classmethod
    def sandbox(cls):
        with Sandbox(masters=1, etcd_clusters=("main", "events"), schedules=False) as sandbox:
            yield sandbox

    def test_a_requested_snapshot_is_a_plain_encrypted_one_with_every_write(self, sandbox):
        with sandbox.writer() as writer:
            writer.wait_for_writes(20)
            before = sandbox.etcd().status("a")
            finished = sandbox.request("snapshot", must_pass=True)
        key = stored(sandbox)[-1]
        assert key in finished.text and stored(sandbox, "events")[-1] in finished.text

        s3 = sandbox.cloud.client("s3")
        found = s3.get_object(Bucket=sandbox.stack.bucket, Key=key)
        assert s3.get_bucket_encryption(Bucket=sandbox.stack.bucket)
        facts = found["Metadata"]
        assert (facts["cluster-id"], facts["version"]) == (before.cluster_id, before.version)
        file = sandbox.folder / "snapshot.db"
        file.write_bytes(found["Body"].read())
        status = json.loads(sandbox.run("etcdutl", "snapshot", "status", file, "-w=json").stdout)
        assert status["revision"] >= int(facts["revision"]) >= before.revision
        restore = sandbox.run("etcdutl", "snapshot", "restore", file, f"--data-dir={file}.d")
        assert restore.returncode == 0, restore.stderr

    def test_the_schedule_goes_on_while_paused_and_past_a_broken_neighbour(self, sandbox):
        s3, bucket = sandbox.cloud.client("s3"), sandbox.stack.bucket
        slow = yaml.safe_dump(sandbox.config | {"name": "aslow"}).encode()
        s3.put_object(Bucket=bucket, Key="clusters/aslow.yaml", Body=slow)
        s3.put_object(Bucket=bucket, Key="clusters/abroken.yaml", Body=b"version: [")
        stuck = sandbox.cloud.faults.hold(
            Match("s3", "GetObject", "snapshot", containing="aslow"), times=None
        )
        sandbox.operate("pause", reason="maintenance")
        before = stored(sandbox)
        on_schedule(sandbox)
        stuck.wait()
        wait_for(lambda: stored(sandbox) != before, "the scheduled snapshot")
        for name in ("aslow", "abroken"):
            s3.delete_object(Bucket=bucket, Key=f"clusters/{name}.yaml")
        stuck.release()
        sandbox.operate("resume")
        sandbox.settle()
        assert last_metric(sandbox, "snapshot", "SnapshotAgeSeconds") < 120

    def test_a_failed_upload_shows_nothing_and_prunes_nothing(self, sandbox):
        sandbox.request("snapshot", must_pass=True)
        s3, bucket = sandbox.cloud.client("s3"), sandbox.stack.bucket
        newest = stored(sandbox)[-1]
        year = time.strftime("/%Y", time.gmtime())
        for old in ("/2020", "/2021"):
            source = {"Bucket": bucket, "Key": newest}
            s3.copy_object(Bucket=bucket, Key=newest.replace(year, old), CopySource=source)
        sandbox.configure(snapshots={"keep": {"hours": 0, "days": 2, "weeks": 0}})
        before = stored(sandbox)

        fault = sandbox.cloud.faults.fail(Match("s3", "UploadPart"), "AccessDenied", times=None)
        finished = sandbox.request("snapshot")
        fault.release()
        assert finished.code == "failed" and "AccessDenied" in finished.text
        assert stored(sandbox) == before
        assert "Uploads" not in s3.list_multipart_uploads(Bucket=bucket)

        sandbox.request("snapshot", must_pass=True)
        oldest, *_, latest = stored(sandbox)
        assert oldest == newest.replace(year, "/2021") and latest not in before

    def test_a_repeated_order_takes_one_snapshot(self, sandbox):
        order = {"cluster": sandbox.name, "at": time.time()}
        sandbox.cloud.functions.invoke("snapshot", order)
        first = stored(sandbox)
        sandbox.cloud.functions.invoke("snapshot", order)
        assert stored(sandbox) == first


@pytest.mark.sandbox(schedules=False)
def test_snapshots_run_beside_a_repair_survive_their_source_and_need_quorum(sandbox):
    health = sandbox.wait_until_healthy()
    since = len(sandbox.journal())
    for instance_id in health.instances.values():
        sandbox.cloud.events.rebalance(instance_id)
    sandbox.settle()
    assert stored(sandbox) and set(sandbox.steps(since)) <= {"TakeSnapshot"}

    # The repair ends while the snapshot that the loss set off is still stuck in S3.
    before = stored(sandbox)
    stuck = sandbox.cloud.faults.hold(Match("s3", "UploadPart"), times=None)
    with sandbox.writer() as writer:
        sandbox.terminate("c")
        stuck.wait()
        sandbox.wait_until_healthy(settle=False)
    assert stored(sandbox) == before and writer.lost() == []
    stuck.release()
    health = sandbox.wait_until_healthy()
    assert stored(sandbox) != before

    # The member that was chosen dies between the probe and the stream.
    chosen = min(set(health.members) - {health.leader}, key=health.members.get)
    sandbox.cloud.faults.run(
        Match("s3", "CreateMultipartUpload"),
        lambda _: sandbox.machine(chosen).service("etcd-main").send(signal.SIGSTOP),
    )
    calls = len(sandbox.cloud.calls)
    sandbox.request("snapshot", must_pass=True)
    assert sandbox.cloud.calls.list(Match("s3", "AbortMultipartUpload"), calls)

    before = stored(sandbox)
    sandbox.machine(health.leader).service("etcd-main").send(signal.SIGSTOP)
    finished = sandbox.request("snapshot")
    assert finished.code == "failed" and "has no quorum" in finished.text
    assert stored(sandbox) == before
    assert last_metric(sandbox, "snapshot", "SnapshotAgeSeconds") > 2
