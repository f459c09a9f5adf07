"""The bundle that `make bundle` builds. The tests run with no route out, so this is offline."""

import json
import os
import platform
import subprocess
import sys
from pathlib import Path

import pytest

from requorum_sandbox import tools
from requorum_sandbox.waiting import wait_for
from tests.adapters.agent import metadata_service
from tests.adapters.agent.table import table

pytestmark = pytest.mark.servers

ARCHIVE = Path(__file__).parents[3] / f"dist/requorum-agent-{platform.machine()}.tar.gz"
# No site packages, so a library that the bundle lacks is missing.
CLIENTS = """
import sys; sys.path.insert(0, sys.argv[1])
import botocore.session, google_crc32c, requorum_agent.backups.shipping
for service in ("dynamodb", "s3", "sts"):
    botocore.session.get_session().create_client(service, "eu-west-1", aws_access_key_id="a",
                                                 aws_secret_access_key="b")
print(google_crc32c.implementation)
"""


def run(*command):
    return subprocess.run(command, capture_output=True, text=True, check=False)


@pytest.fixture(scope="module")
def install(tmp_path_factory):
    assert ARCHIVE.exists(), "run `make bundle` first"
    folder = tmp_path_factory.mktemp("bundle")
    subprocess.run(["tar", "-xzf", ARCHIVE, "-C", folder], check=True)
    usual = ("--table", "requorum-table", "--etcd", tools.etcd("3.5").etcd)
    script = folder / "requorum-agent/install"
    return lambda root, *options: run(script, *usual, "--root", root, *options)


@pytest.mark.parametrize(
    "python", [lambda: sys.executable, tools.lambda_python], ids=["own", "3.13"]
)
def test_the_installed_agent_runs_on_a_bare_python(install, rig, tmp_path, python):
    root = tmp_path / "image"
    done = install(root, "--python", python())
    assert done.returncode == 0, done.stderr
    assert list(root.glob("opt/requorum-agent/*/botocore/__pycache__/session.*.pyc"))
    a = rig.master("a").found().serving()
    a.stop()

    data = json.loads(run(root / "usr/local/bin/requorum-agent", "inspect", a.volume).stdout)

    assert (data["kind"], data["member_id"]) == ("intact", a.member_id)
    (library,) = (root / "opt/requorum-agent").iterdir()
    assert run(python(), "-IS", "-c", CLIENTS, library).stdout == "c\n"


def test_the_installed_agent_finds_its_identity_and_reports(install, tmp_path):
    assert install(tmp_path, "--python", sys.executable).returncode == 0
    with metadata_service.serving() as (environment, _), table() as (variables, client):
        # In a mount namespace of its own, so that its state folder is not this machine's.
        script = 'mount -t tmpfs tmpfs /var/lib && exec "$0" run --table requorum --etcd "$1"'
        program = tmp_path / "usr/local/bin/requorum-agent"
        command = ["unshare", "-m", "sh", "-c", script, program, tools.etcd("3.5").etcd]
        with subprocess.Popen(command, env={"PATH": os.defpath} | environment | variables) as agent:
            try:
                (item,) = wait_for(lambda: client.scan(TableName="requorum")["Items"], "a report")
            finally:
                agent.kill()

    assert item["sk"]["S"] == "report#i-0123456789abcdef0"
    assert json.loads(item["body"]["S"])["etcd_version"] == tools.etcd("3.5").version


def test_the_units_verify_and_a_second_install_keeps_local_settings(install, tmp_path):
    assert install(tmp_path, "--python", sys.executable).returncode == 0
    settings, units = tmp_path / "etc/requorum/agent.env", tmp_path / "etc/systemd/system"
    settings.write_text(settings.read_text() + "HTTPS_PROXY=http://proxy:3128\n")

    assert install(tmp_path, "--python", sys.executable, "--table", "other").returncode == 0

    lines = settings.read_text().split()
    assert lines[0] == "REQUORUM_TABLE=other"
    assert lines[2:] == ["HTTPS_PROXY=http://proxy:3128"]
    unit = units / "multi-user.target.wants/requorum-agent.service"
    unit.write_text(unit.read_text().replace("=/usr/local", f"={tmp_path}/usr/local"))
    verdict = run(
        *("env", f"SYSTEMD_UNIT_PATH={units}:", "systemd-analyze", "verify"),
        *("requorum-agent.service", "requorum-etcd@main.service"),
    )
    assert (verdict.returncode, verdict.stderr) == (0, "")


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        (("--table", "a b"), "Table output"),
        (("--etcd", "/no/etcd"), "etcd"),
        (("--python", "/bin/false"), "Python is missing"),
        (("--tabel", "x"), "unknown option"),
        (("--python",), "needs a value"),
    ],
)
def test_a_wrong_option_installs_nothing(install, tmp_path, options, complaint):
    done = install(tmp_path, *options)

    assert done.returncode == 1
    assert complaint in done.stderr
    assert os.listdir(tmp_path) == []
