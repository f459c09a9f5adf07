"""A learner whose name reaches it inside the leader's database, on real etcd."""

from dataclasses import replace
from unittest.mock import Mock

import pytest

from requorum.model.mail import Restore
from requorum_agent.data import unheard, wal
from requorum_agent.host import Mount
from requorum_sandbox.waiting import wait_for
from tests import etcd_versions
from tests.adapters.agent.backups import take_snapshot
from tests.adapters.agent.rig import plain_rig  # noqa: F401

pytestmark = pytest.mark.servers


def restored(rig):
    first = rig.master("a").found().serving()
    first.ctl("put", "key", "kept", patient=True)
    source = Restore(bucket="bucket", snapshot_key=take_snapshot(first, rig.bucket).key)
    first.stop()
    return rig.master("r").found("restore", "second", restore=source).serving()


def test_where_the_host_restarts_etcd_the_agent_only_ends_it(rig):
    leader, learner, ended = rig.master("a").found().serving(), rig.master("b"), []
    joins = Mock(is_waiting=lambda *_: not ended)
    learner.ports = replace(learner.ports, joins=joins, interrupt=lambda: ended.append(True))
    learner.restart_agent()

    learner.assign("join", **leader.add_learner(learner))
    learner.until(lambda _: ended)

    assert learner.serving().host.starts == 1 and learner.report.error is None


@pytest.mark.parametrize("rig", etcd_versions.every(but_in_the_soak=["3.4", "3.7"]), indirect=True)
def test_the_first_learner_after_a_restore_does_not_sit_out_etcds_timeout(rig, monkeypatch):
    monkeypatch.setattr(unheard, "WORTH_IT_FOR", 60)
    leader, learner = restored(rig), rig.master("b")

    def is_ready(_):
        # As the functions' probe does: from 3.6, a learner starts only after one more entry.
        leader.ctl("alarm", "list")
        return learner.host.starts and "ready to serve" in learner.host.output.read_text()

    learner.assign("join", **leader.add_learner(learner))
    learner.until(is_ready)

    said = learner.host.output.read_text()
    assert "failed to publish" not in said and "publish error" not in said
    assert learner.host.starts <= 2 and learner.report.error is None
    leader.ctl("member", "promote", learner.serving().member_id, patient=True)
    assert learner.get("key") == "kept"


def test_it_is_started_again_once_soon_after_its_join_and_only_for_its_own_name(rig, monkeypatch):
    rig.flags["snapshot-count"] = "5"
    master = rig.master("a").found().serving()
    member, mount, now = master.volume / "member", Mount("vol-a", master.volume, "write"), [1]
    joins = unheard.Unheard(lambda: now[0])
    for number in range(12):
        master.ctl("put", "key", str(number), patient=True)
    wait_for(lambda: wal.newest_snap_file(member), "a raft snapshot")
    master.stop()

    # This snapshot has its name, and is its own work.
    assert not unheard.was_sent_its_own_name(member, master.member_id)
    monkeypatch.setattr(unheard, "_log_begins_after", lambda *_: True)

    assert not joins.is_waiting(mount, master.member_id)
    for member_id in (master.member_id, "1234"):
        joins.note_join(member_id)
    assert not joins.is_waiting(mount, "1234")
    assert [joins.is_waiting(mount, master.member_id) for _ in range(2)] == [True, False]
    joins.note_not_running(master.member_id)
    assert not joins.is_waiting(mount, master.member_id)
    # The time counts from when it was last seen not to run.
    for wait, is_worth_it in ((2, True), (4, False)):
        joins.note_join(master.member_id)
        now[0] += 60
        joins.note_not_running(master.member_id)
        now[0] += wait
        assert joins.is_waiting(mount, master.member_id) == is_worth_it

    # A database that is not in place yet.
    newest = wal.newest_snap_file(member)
    newest.rename(newest.with_name(f"{newest.name[:17]}{10**6:016x}.snap"))
    assert not unheard.was_sent_its_own_name(member, master.member_id)
