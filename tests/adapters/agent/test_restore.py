"""The `restore` duty, on real etcd."""

import json
import os
import subprocess

import pytest

from requorum.model.mail import Restore
from requorum_agent.data import disk, frames, wal
from requorum_sandbox.waiting import wait_for

pytestmark = pytest.mark.servers

BILLION = 1_000_000_000


def from_snapshot(master, token="second", **fields):
    restore = Restore(bucket="bucket", snapshot_key="snapshot.db", **fields)
    return master.found("restore", token, restore=restore, set_aside=master.member_id)


def restored(master, token="second"):
    master.until(lambda report: report.data.member_id == master.founder_id(token))
    return master.serving()


@pytest.fixture
def saved(each_etcd):
    a = each_etcd.master("a").found().serving()
    a.ctl("put", "key", "saved", patient=True)
    a.ctl("snapshot", "save", each_etcd.root / "snapshot.db")
    a.ctl("put", "key", "later")
    return a


def test_a_snapshot_is_restored_once_and_the_old_data_kept(saved):
    a, old = saved, saved.cluster_id
    a.stop()

    restored(from_snapshot(a, min_revision=3 * BILLION))

    assert a.get("key") == "saved"
    assert a.cluster_id != old
    assert [disk.examine(path)[0].cluster_id for path in a.set_aside()] == [old]
    assert os.listdir(a.volume / "restoring") == []
    if a.reports[-1].can_bump_revision:
        assert a.revision() >= 3 * BILLION
        with pytest.raises(AssertionError, match="compacted"):
            a.ctl("get", "key", "--rev=2")
    a.ctl("put", "key", "newest")
    from_snapshot(a).restart_agent()
    a.host.kill()
    assert a.serving().get("key") == "newest"


def test_a_snapshot_that_is_cut_short_or_missing_changes_nothing(saved):
    a, snapshot = saved, saved.rig.root / "snapshot.db"
    a.stop()
    os.truncate(snapshot, snapshot.stat().st_size - 4096)
    assert "SHA-256" in from_snapshot(a).refusal()
    snapshot.unlink()
    assert "NoSuchKey" in from_snapshot(a, "third").refusal()

    assert a.set_aside() == []
    assert a.resume().serving().get("key") == "later"


class Crash(BaseException):
    pass


@pytest.mark.parametrize(("port", "call"), [("disk", "set_aside"), ("restorer", "install")])
def test_a_crash_in_the_middle_of_a_restore_loses_nothing(rig, monkeypatch, port, call):
    a = rig.master("a").found().serving()
    a.ctl("put", "key", "only here", patient=True)
    a.stop()
    step = getattr(getattr(a.ports, port), call)

    def step_then_crash(*arguments):
        step(*arguments)
        raise Crash

    monkeypatch.setattr(getattr(a.ports, port), call, step_then_crash)
    a.found("restore", "second", restore=Restore(), set_aside=a.member_id)
    with pytest.raises(Crash):
        restored(a)
    a.restart_agent()

    assert restored(a).get("key") == "only here"
    assert len(a.set_aside()) == 1


def forget_commits(member, since):
    """Make the data that of a follower that holds the last writes and has not heard of their
    commit: the database is the older one, and the log's commit index is `since`."""
    _, log = disk.examine(member)
    wal.append(log, [(frames.STATE, frames.encode_numbers(*log.state[:2], since))])


def test_a_survivors_log_is_replayed_with_its_tail(each_etcd):
    a, b = each_etcd.master("a").found().serving(), each_etcd.master("b")
    b.assign("join", **a.add_learner(b))
    a.ctl("member", "promote", b.serving().member_id, patient=True)
    b.ctl("put", "key", "early", patient=True)
    early = b.stop().data.index
    database = b.volume / "member/snap/db"
    old_database = database.read_bytes()
    b.resume().serving().ctl("put", "key", "acknowledged", patient=True)
    b.get("key")
    a.stop(), b.stop()
    database.write_bytes(old_database)
    forget_commits(b.volume / "member", early)
    before = subprocess.check_output(
        "cat snap/db wal/*.wal | cksum", shell=True, cwd=database.parents[1]
    )

    restored(b.found("restore", "second", restore=Restore(), set_aside=b.member_id))

    assert b.get("key") == "acknowledged"
    assert len(json.loads(b.ctl("member", "list", "-wjson"))["members"]) == 1
    assert (b.revision() > BILLION) == b.reports[-1].can_bump_revision
    kept = subprocess.check_output(
        "cat snap/db wal/*.wal | cksum", shell=True, cwd=b.set_aside()[0]
    )
    assert kept == before


@pytest.mark.parametrize("snapshot_count", ["100000", "5"])
def test_a_learners_data_can_be_restored_with_auth_on(each_etcd, snapshot_count):
    each_etcd.flags["snapshot-count"] = snapshot_count
    a, b = each_etcd.master("a").found().serving(), each_etcd.master("b")
    b.assign("join", **a.add_learner(b))
    b.serving()
    a.ctl("user", "add", "root:password")
    a.ctl("user", "grant-role", "root", "root")
    a.ctl("auth", "enable")
    for number in range(8):
        a.ctl("put", "key", f"value {number}")
    wait_for(lambda: "value 7" in b.ctl("get", "key", "--consistency=s"), "the learner")
    a.stop(), b.stop()

    restored(b.found("restore", "second", restore=Restore(), set_aside=b.member_id))

    assert b.get("key") == "value 7"
