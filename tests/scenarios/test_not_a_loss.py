"""Silence is never proof. The tests share one cluster, which each must leave as it found it."""

import pytest

from requorum_sandbox.cloud import Match
from requorum_sandbox.sandbox import Sandbox
from requorum_sandbox.waiting import wait_for

pytestmark = pytest.mark.xdist_group("not-a-loss")


@pytest.fixture(scope="module")
def shared():
    with Sandbox(config={"timers": {"alert_after": "2s", "probe": "1s"}}) as sandbox:
        yield sandbox


@pytest.fixture
def untouched(shared):
    """Afterwards every member is back, and repair has changed no instance, volume or record."""
    before, calls = shared.wait_until_healthy(), len(shared.cloud.calls)
    yield shared
    shared.heal()
    shared.sweep(wait=False)
    after = shared.wait_until_healthy()
    assert (after.members, after.instances) == (before.members, before.instances)
    changes = shared.cloud.calls.list(Match(principal="repair", changing=True), since=calls)
    assert {call.service for call in changes} <= {"dynamodb", "sns", "events", "lambda"}


def test_a_reboot(untouched):
    process = untouched.machine("c").pid("etcd-main")
    untouched.reboot("c")
    untouched.sweep()
    assert untouched.machine("c").pid("etcd-main") != process


def test_a_stop_and_a_start(untouched):
    untouched.stop("c")
    untouched.sweep()
    assert untouched.operate("status")["verdict"] in ("degraded", "held")
    untouched.start("c")


def test_a_majority_that_only_the_functions_cannot_reach(untouched):
    since, alerts = len(untouched.journal()), len(untouched.cloud.events.notifications)
    with untouched.writer() as writer:
        for slot in "bc":
            untouched.cut(slot, "functions")
        untouched.wait_for_hold("unreachable", since=since)
        wait_for(lambda: untouched.cloud.events.notifications[alerts:], "an alert")
    assert writer.lost() == []


def test_a_member_that_is_cut_off_from_everything(untouched):
    since = len(untouched.journal())
    with untouched.writer() as writer:
        untouched.cut("c")
        untouched.wait_for_hold("unreachable", since=since)
    assert writer.lost() == []


def test_a_dead_agent(untouched):
    machine = untouched.machine("c")
    etcd, agent = machine.pid("etcd-main"), machine.pid("agent")
    untouched.kill("c", "agent")
    wait_for(lambda: machine.pid("agent") not in (None, agent), "the agent's restart")
    untouched.sweep()
    assert machine.pid("etcd-main") == etcd
