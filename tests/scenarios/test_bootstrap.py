"""A cluster is founded once, on request. After that it is only ever adopted or resumed."""

import pytest

from requorum_sandbox.waiting import wait_for


def etcd_starts(sandbox):
    return [m.id for m in sandbox.machines if m.log("etcd-main")]


def forget_the_ledger(sandbox):
    key = {"pk": {"S": f"cluster#{sandbox.name}"}, "sk": {"S": "ledger"}}
    old = sandbox.cloud.client("dynamodb").delete_item(
        TableName=sandbox.stack.table, Key=key, ReturnValues="ALL_OLD"
    )
    assert "Attributes" in old


@pytest.mark.sandbox(masters=1, start="empty")
def test_nothing_is_founded_until_asked_and_then_only_once(sandbox):
    sandbox.sweep()
    assert etcd_starts(sandbox) == []

    assert sandbox.request("bootstrap").code == "ok"
    before = sandbox.wait_until_healthy()
    sandbox.etcd().put("/kept", "yes")
    assert sandbox.request("bootstrap").code == "failed"

    forget_the_ledger(sandbox)
    assert sandbox.request("bootstrap").code == "failed"
    assert sandbox.wait_until_healthy().cluster_id == before.cluster_id
    assert sandbox.etcd().get("/kept") == {"/kept": "yes"}


@pytest.mark.sandbox(masters=1, start="empty")
def test_bootstrap_refuses_where_a_volume_holds_data(sandbox):
    (blank,) = sandbox.volumes("a")
    volume = sandbox.create_foreign_volume("a")
    sandbox.cloud.client("ec2").delete_volume(VolumeId=blank)
    verdict = sandbox.request("bootstrap")
    assert verdict.code == "failed"
    assert volume in f"{verdict.text} {verdict.because}"
    assert etcd_starts(sandbox) == []
    assert [path.name for path in sandbox.volume_path(volume).iterdir()] == ["member"]


@pytest.mark.sandbox(masters=1)
def test_bootstrap_refuses_where_only_a_snapshot_is_left(sandbox):
    sandbox.request("snapshot", must_pass=True)
    first = sandbox.instance_id("a")
    sandbox.terminate("a", lose_volume=True)
    sandbox.wait_for_hold("quorum-lost")
    sandbox.settle()
    forget_the_ledger(sandbox)
    verdict = sandbox.request("bootstrap")
    assert verdict.code == "failed"
    assert "snapshot" in f"{verdict.text} {verdict.because}"
    assert etcd_starts(sandbox) == [first]


def test_a_healthy_cluster_is_adopted_untouched_and_then_repaired(sandbox):
    before = sandbox.health()
    processes = [machine.pid("etcd-main") for machine in sandbox.machines]
    volumes = {slot: sandbox.volume_id(slot) for slot in "abc"}
    forget_the_ledger(sandbox)
    sandbox.sweep()
    assert [machine.pid("etcd-main") for machine in sandbox.machines] == processes

    sandbox.terminate("c")
    assert sandbox.wait_until_healthy().members == before.members
    assert {slot: sandbox.volume_id(slot) for slot in "abc"} == volumes


def test_rebooted_masters_serve_with_aws_and_their_agents_down(sandbox):
    members = sandbox.member_ids()
    with sandbox.writer() as writer, sandbox.withheld("agent"):
        sandbox.cloud.go_down()
        sandbox.reboot("a", "b", "c")
        wait_for(lambda: sandbox.etcd()("endpoint", "health") is not None, "three members")
        assert [machine.pid("agent") for machine in sandbox.machines] == [None] * 3
    assert sandbox.member_ids() == members
    assert writer.lost() == []
