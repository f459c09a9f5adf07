"""Warnings, sick instances and scaling, under a steady writer."""

import pytest

from requorum.model import tags
from requorum_sandbox.options import SLOTS
from requorum_sandbox.waiting import wait_for

pytestmark = pytest.mark.sandbox(schedules=False)


def test_a_warning_moves_the_leader_and_takes_a_snapshot(sandbox):
    before = health = sandbox.health()
    with sandbox.writer() as writer:
        for warn in (sandbox.cloud.events.spot_warning, sandbox.cloud.events.health):
            since, doomed = len(sandbox.journal()), health.leader
            warn(health.instances[doomed])
            sandbox.wait_for_entry("step", "MoveLeader", since=since)
            sandbox.wait_for_entry("snapshot", since=since)
            health = sandbox.wait_until_healthy()
            assert health.leader not in (doomed, before.leader)
        sandbox.cloud.events.alarm(before.instances[health.leader])
        sandbox.wait_for_entry("warning", "status check")
    assert writer.lost() == []
    assert sandbox.wait_until_healthy().instances == before.instances


@pytest.mark.sandbox(config={"fence_after": "3s"})
def test_only_a_member_that_its_peers_miss_too_is_fenced(sandbox):
    before, sick = sandbox.health(), sandbox.machine("c")
    with sandbox.writer() as writer:
        sandbox.configure(timers={"alert_after": "6s"})
        sandbox.cut("c", "functions")
        sandbox.wait_for_hold("unreachable")
        assert "MarkUnhealthy" not in sandbox.steps()

        def replaced():
            if not sandbox.cloud.functions.running("repair"):
                sandbox.sweep(wait=False)
            return sick.destroyed

        sandbox.cut("c", "peers")
        wait_for(replaced, "the sick instance to be replaced", pause=1)
        after = sandbox.wait_until_healthy()
    assert writer.lost() == []
    assert after.members == before.members
    assert [slot for slot in "abc" if after.instances[slot] != before.instances[slot]] == ["c"]


@pytest.mark.parametrize(
    "sizes", [(1, 3), (3, 5, 3), pytest.param((3, 7, 5, 3), marks=pytest.mark.soak)], ids=str
)
def test_the_cluster_follows_its_slots(start_sandbox, sizes):
    sandbox = start_sandbox(masters=sizes[0], schedules=False)
    before = sandbox.health()
    with sandbox.writer() as writer:
        for size in sizes[1:]:
            sandbox.configure(slots=list(SLOTS[:size]))
            sandbox.sweep(wait=False)
            wait_for(lambda size=size: len(sandbox.lifecycle_states()) == size, "the group", 300)
            after = sandbox.wait_until_healthy(timeout=300)
            assert len(after.member_ids) == size
    assert writer.lost() == []
    assert after.members.items() >= before.members.items()
    for slot in SLOTS[sizes[-1] : max(sizes)]:
        (volume,) = sandbox.volumes(slot).values()
        assert (volume["Tags"][tags.STATE], volume["Attachments"]) == ("retired", [])
