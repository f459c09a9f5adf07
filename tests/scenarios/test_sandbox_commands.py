"""`requorum sandbox run` and `requorum demo`, as a user runs them."""

import json
import os
import pty
import re
import select
import signal
import subprocess
import sys
import uuid
from pathlib import Path

import pytest

from requorum_sandbox import namespaces
from requorum_sandbox.errors import NotYet, SandboxError
from requorum_sandbox.waiting import wait_for

REQUORUM = str(Path(sys.executable).with_name("requorum"))
SMALL = ("--masters", "1", "--no-kubernetes")


def requorum(*arguments, **options):
    return subprocess.run([REQUORUM, *arguments], capture_output=True, text=True, **options)


class Census:
    """Finds a run's processes by a folder on their PATH, which the sandbox passes to all."""

    def __init__(self):
        self.mark = f"/{uuid.uuid4()}"
        self.environment = {**os.environ, "PATH": f"{os.environ['PATH']}:{self.mark}"}

    def names(self):
        names = []
        for process in Path("/proc").glob("[0-9]*"):
            try:
                if self.mark.encode() in (process / "environ").read_bytes():
                    names.append((process / "comm").read_text().strip())
            except OSError:
                continue
        return names

    def wait_until_none(self):
        wait_for(lambda: not self.names(), "every process to end")


def test_a_command_gets_the_cluster_its_tools_and_its_own_exit_status():
    script = """
        set -e
        etcdctl member list --write-out=json
        kubectl get nodes --output=name | wc -l
        requorum status --json | tr -d '\\n'; echo
        command -v sam >/dev/null
        echo "$REQUORUM_STACK $REQUORUM_CLUSTER ${AWS_PROFILE-unset}"
        exit 7
    """
    census = Census()
    environment = {**census.environment, "AWS_PROFILE": "production"}
    done = requorum("sandbox", "run", "--masters", "1", "--", "sh", "-c", script, env=environment)
    assert done.returncode == 7, done.stderr
    members, nodes, status, names = done.stdout.splitlines()
    assert [member["name"] for member in json.loads(members)["members"]] == ["a"]
    assert nodes == "1"
    assert "healthy" in status
    assert names == "requorum prod unset"
    census.wait_until_none()


def test_without_a_command_an_ordinary_user_gets_a_shell_that_outlives_ctrl_c():
    ordinary = ["unshare", "--map-user=1000", "--map-group=1000"]
    keyboard, terminal = pty.openpty()
    shell = subprocess.Popen(
        ["setsid", "--ctty", *ordinary, REQUORUM, "sandbox", "run", *SMALL],
        **dict.fromkeys(("stdin", "stdout", "stderr"), terminal),
        env={**os.environ, "SHELL": "/bin/sh", "PS1": "ready> "},
    )
    screen = bytearray()

    def wait_to_see(text):
        def shown():
            while select.select([keyboard], [], [], 0)[0]:
                screen.extend(os.read(keyboard, 4096))
            if text not in screen:
                raise NotYet(screen.decode())
            return True

        wait_for(shown, f"{text} on the terminal")
        screen.clear()

    wait_to_see(b"ready> ")
    os.write(keyboard, b"\x03")
    wait_to_see(b"ready> ")
    os.write(keyboard, b"etcdctl put k v; exit 3\n")
    wait_to_see(b"OK")
    assert shell.wait(60) == 3


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["--masters", "4"], 1, "1, 3, 5 or 7 masters, not 4"),
        (["--layout", "nonesuch"], 1, "no layout 'nonesuch'. Choose one of: "),
        (["--etcd", "/no/such/etcd"], 1, "There is no etcd at /no/such/etcd"),
        (["--etcd-version", "2.3"], 1, "etcd 2.3 cannot be fetched"),
        (["--", "no-such-program"], 127, "no command 'no-such-program'"),
    ],
)
def test_bad_arguments_get_one_clear_line(arguments, status, message):
    done = requorum("sandbox", "run", *arguments, input="")
    assert done.returncode == status
    (line,) = done.stderr.splitlines()
    assert message in line


def test_where_namespaces_are_not_allowed_it_says_what_to_do(monkeypatch):
    def refuse(flags):
        raise PermissionError(1, "unshare")

    monkeypatch.setattr(namespaces, "_unshare", refuse)
    with pytest.raises(SandboxError, match=r"(?s)Operation not permitted.*sysctl.*dev container"):
        namespaces.check()


def test_ctrl_c_ends_the_demo_and_every_process():
    census = Census()
    keyboard, terminal = pty.openpty()
    demo = subprocess.Popen(
        ["setsid", "--ctty", REQUORUM, "demo"],
        stdin=terminal,
        stderr=subprocess.PIPE,
        env=census.environment,
        text=True,
        # A run in the background ignores Ctrl-C, and its children would too.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    wait_for(lambda: "kube-apiserver" in census.names(), "Kubernetes to start")
    os.write(keyboard, b"\x03")
    _, said = demo.communicate(timeout=60)
    assert demo.returncode == 128 + signal.SIGINT
    assert "Traceback" not in said
    census.wait_until_none()


def test_sigkill_leaves_no_process_behind():
    census = Census()
    command = [REQUORUM, "sandbox", "run", *SMALL, "--", "sleep", "600"]
    with subprocess.Popen(command, env=census.environment) as run:
        wait_for(lambda: {"etcd", "sleep"} <= set(census.names()), "the command to start")
        run.kill()
    census.wait_until_none()


@pytest.mark.soak
def test_the_demo_repairs_twice_and_checks_the_outcome():
    census = Census()
    done = requorum("demo", env=census.environment)
    assert done.returncode == 0, done.stdout + done.stderr
    resume, replace = done.stdout.split("\n2. ")
    assert re.search(r"\d\.\d s  attach vol-", resume)
    assert "remove member" not in resume
    assert re.search(r"(?s)\d\.\d s  remove member c.*add a learner.*promote learner", replace)
    assert "ok      3 healthy voters" in replace
    assert re.search(r"ok      (\d+) of \1 acknowledged writes", replace)
    census.wait_until_none()


@pytest.mark.soak
def test_the_demo_can_show_a_quorum_loss():
    done = requorum("demo", "--quorum-loss", "--json")
    assert done.returncode == 0, done.stdout + done.stderr
    assert "next: requorum recover prod" in done.stderr
    assert json.loads(done.stdout)["checks"]["3 healthy voters"]
