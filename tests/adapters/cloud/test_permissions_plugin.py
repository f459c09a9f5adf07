"""The plugin fails a run on a missing permission and on an unused one."""

import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.servers

TESTS = """
import pytest
from requorum_sandbox.cloud.access import Access, Principal
from requorum_sandbox.cloud.account import Account, AwsError
from requorum_sandbox.cloud.policy import Need, statements

def call(action):
    sids = {"Code": ["s3:GetObject", "s3:PutObject"], "LambdaLogs": "logs:PutLogEvents"}
    policy = [{"Sid": k, "Effect": "Allow", "Action": v, "Resource": "*"} for k, v in sids.items()]
    access = Access(Account("1", "eu-west-1"))
    access.define({"Role": statements("policy", {"Statement": policy})}, logged=True)
    try:
        access.use(access.check(Principal("repair", "Role"), [Need(action)]))
    except AwsError:
        pass  # as code might, and the test would not notice

def test_get(): call("s3:GetObject")
def test_put(): call("s3:PutObject")
def test_swallowed(): call("s3:DeleteObject")
@pytest.mark.denials
def test_expected(): call("s3:DeleteObject")
"""


@pytest.mark.parametrize(
    ("arguments", "status", "saying"),
    [
        (["-n2", "-k", "not swallowed"], 0, "3 passed"),
        (["-k", "get"], 1, "Role: s3:PutObject in statement Code"),
        ([], 1, "Role lacks s3:DeleteObject on *"),
    ],
)
def test_the_verdict(tmp_path, arguments, status, saying):
    (tmp_path / "test_calls.py").write_text(TESTS)
    plugin = ["-p", "tests.permissions", "--unused-permissions"]
    done = subprocess.run(
        [sys.executable, "-m", "pytest", *plugin, *arguments],
        cwd=tmp_path,
        env={"PYTHONPATH": str(Path(__file__).parents[3])},
        capture_output=True,
        text=True,
    )
    assert (done.returncode, saying in done.stdout) == (status, True), done.stdout + done.stderr
