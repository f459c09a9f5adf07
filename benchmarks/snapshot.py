"""A large snapshot, from etcd to S3."""

import os
import sys
import time
from collections.abc import Iterator

from benchmarks import stopwatch
from benchmarks.figures import RUNS, Figure, bounded, compared
from requorum_sandbox.sandbox import Sandbox

_MB = 1_000_000
# It times itself, so that loading boto3 is not counted against it.
_SAVE_AND_UPLOAD = """
import boto3, subprocess, sys, time
s3, (bucket, path) = boto3.client("s3"), sys.argv[1:]
began = time.time()
subprocess.run(["etcdctl", "snapshot", "save", path], check=True, capture_output=True)
s3.upload_file(path, bucket, "by-hand.db")
print(time.time() - began)
"""


def measure() -> Iterator[Figure]:
    config = {"etcd": {"main": {"flags": {"quota-backend-bytes": 4000 * _MB}}}}
    with Sandbox(masters=1, config=config, **stopwatch.BUILT) as sandbox:
        _fill(sandbox, 100 * _MB)
        small = [memory for _, memory in _by_requorum(sandbox)]
        _fill(sandbox, 1000 * _MB)
        seconds, large = zip(*_by_requorum(sandbox), strict=True)
        baselines = [_by_hand(sandbox) for _ in range(RUNS)]
    yield compared("1 GB snapshot to S3", "s", seconds, baselines, 1)
    yield bounded("1 GB snapshot: peak memory", "MB", large, 200)
    yield compared("1 GB snapshot: peak memory, against 100 MB", "MB", large, small, 1.1)


def _fill(sandbox: Sandbox, size: int) -> None:
    with stopwatch.client(sandbox, "a") as etcd:
        etcd.timeout = 60
        while etcd.status().db_size < size:
            for _ in range(10):
                etcd.put(os.urandom(8).hex(), os.urandom(_MB))


def _by_requorum(sandbox: Sandbox) -> list[tuple[float, float]]:
    """Each run's seconds and peak memory, in one new worker that its first run warms."""
    sandbox.cloud.functions.recycle()
    runs = []
    for _ in range(1 + RUNS):
        began = time.time()
        invocation = sandbox.cloud.functions.invoke("snapshot", {"cluster": sandbox.name})
        runs.append((time.time() - began, invocation.max_memory_mb or 0))
        if invocation.error or not _empty_the_bucket(sandbox):
            raise RuntimeError(f"no snapshot was stored: {invocation.error}")
    return runs[1:]


def _by_hand(sandbox: Sandbox) -> float:
    path = sandbox.folder / "by-hand.db"
    done = sandbox.run(sys.executable, "-c", _SAVE_AND_UPLOAD, sandbox.stack.bucket, path)
    done.check_returncode()
    path.unlink()
    _empty_the_bucket(sandbox)
    return float(done.stdout)


def _empty_the_bucket(sandbox: Sandbox) -> int:
    s3, bucket = sandbox.cloud.client("s3"), sandbox.stack.bucket
    versions = s3.list_object_versions(Bucket=bucket).get("Versions", [])
    snapshots = [version for version in versions if version["Key"].endswith(".db")]
    for version in snapshots:
        s3.delete_object(Bucket=bucket, Key=version["Key"], VersionId=version["VersionId"])
    return len(snapshots)
