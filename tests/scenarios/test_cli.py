"""Every command, as an operator runs it. Each test is one story, so that few sandboxes start."""

import json
import time

import pytest

from requorum_cli.exits import Exit
from requorum_sandbox.cloud.calls import Match
from requorum_sandbox.sandbox import FunctionFailed
from requorum_sandbox.waiting import wait_for


def cli(sandbox, command, expect=Exit.OK, stdin=""):
    """What it printed, on one line, so that wrapping does not matter."""
    done = sandbox.cli(*command.split(), stdin=stdin)
    assert done.returncode == expect, done.stdout + done.stderr
    assert "Traceback" not in done.stderr
    return " ".join((done.stdout + done.stderr).split())


def as_json(sandbox, command, expect=Exit.OK):
    done = sandbox.cli(*command.split(), "--json")
    assert done.returncode == expect, done.stdout + done.stderr
    return json.loads(done.stdout)


@pytest.mark.sandbox(schedules=False, kubernetes=True)
def test_looking_tells_the_truth_and_changes_nothing(sandbox):
    health = sandbox.health()
    calls = len(sandbox.cloud.calls)
    status = as_json(sandbox, "status")
    seats = {seat["slot"]: seat for seat in status["etcd"][0]["seats"]}
    assert status["verdict"] == "healthy"
    assert {slot: seat["member_id"] for slot, seat in seats.items()} == health.members
    assert {slot: seat["instance_id"] for slot, seat in seats.items()} == health.instances
    assert [slot for slot, seat in seats.items() if seat["leader"]] == [health.leader]
    assert seats["c"]["volume_id"] == sandbox.volume_id("c")
    assert "SETTLED" in cli(sandbox, "plan")

    host = f"etcd-c.{sandbox.config['etcd']['main']['host'].partition('.')[2]}"
    right = sandbox.record(host)
    sandbox.set_record(host, "198.18.9.9")
    assert f"~ point {host} at" in cli(sandbox, "plan")
    assert as_json(sandbox, "plan --only volume,csr")["steps"] == []
    changes = [call for call in sandbox.cloud.calls.list(since=calls) if call.changing]
    assert [call for call in changes if "operate" in call.principal.lower()] == []
    cli(sandbox, "repair --only member")
    assert sandbox.record(host) == {"198.18.9.9"}
    assert f"point {host} at" in cli(sandbox, "repair --only dns")
    assert sandbox.record(host) == right

    for command, code, line in [
        ("status prdo", Exit.BAD_INPUT, "cluster: prdo is not registered; did you mean prod?"),
        ("status --stack nope", Exit.UNKNOWN, "there is no stack nope in"),
        ("repair --only disk", Exit.BAD_INPUT, "only: input should be 'dns'"),
        ("replace z --yes", Exit.BAD_INPUT, "prod has no slot z; use one of a, b, c"),
    ]:
        done = sandbox.cli(*command.split())
        assert (done.returncode, done.stdout, done.stderr.count("\n")) == (code, "", 1)
        assert line in done.stderr

    broken = {"Bucket": sandbox.stack.bucket, "Key": "clusters/test.yaml", "Body": b"version: 1"}
    sandbox.cloud.client("s3").put_object(**broken)
    every = cli(sandbox, "status --all", Exit.NEEDS_A_PERSON)
    assert "1 of 2 clusters healthy" in every
    assert "test held ? bad-cluster-file" in every
    assert "PAUSED" in cli(sandbox, "pause test --reason broken")

    watched = sandbox.run("sh", "-c", "requorum status --watch --json --interval 1 | head -n 2")
    first, second = map(json.loads, watched.stdout.splitlines())
    assert first["at"] < second["at"]
    assert watched.stderr == ""

    for slot in "abc":
        sandbox.cut(slot, "functions")
    began = time.monotonic()
    said = cli(sandbox, "status", Exit.UNKNOWN)
    print(f"status took {time.monotonic() - began:.1f} s with etcd and Kubernetes silent")
    assert "no member could be read" in said
    assert "cannot read Kubernetes" in said
    assert time.monotonic() - began < 30


@pytest.mark.sandbox(schedules=False)
def test_doctor_finds_real_faults_and_its_trials_change_nothing(sandbox):
    cli(sandbox, "snapshot")
    sandbox.settle()

    def state():
        records = sandbox.cloud.client("route53").list_resource_record_sets(
            HostedZoneId=sandbox.zone_id
        )
        volumes = sandbox.cloud.client("ec2").describe_volumes()["Volumes"]
        return records["ResourceRecordSets"], volumes, sandbox.journal(), sandbox.member_ids()

    before = state()
    assert {check["state"] for check in as_json(sandbox, "doctor")["checks"]} == {"ok"}
    sandbox.settle()
    assert state() == before

    copy = sandbox.copy_volume("a")
    instance = sandbox.instance_id("b")
    (held,) = sandbox.volumes("b")[sandbox.volume_id("b")]["Attachments"]
    mapping = {"DeviceName": held["Device"], "Ebs": {"DeleteOnTermination": True}}
    ec2 = sandbox.cloud.client("ec2")
    ec2.modify_instance_attribute(InstanceId=instance, BlockDeviceMappings=[mapping])
    for action in ("route53:ChangeResourceRecordSets", "ec2:AttachVolume", "sns:Publish"):
        sandbox.cloud.access.revoke(action)
    sandbox.cloud.faults.lose_reply(Match("events", "PutEvents"), times=None)
    sandbox.cut("c", "functions")

    said = cli(sandbox, "doctor", Exit.FAILED)
    for finding in (
        "route53:ChangeResourceRecordSets on etcd-a.",
        "ec2:AttachVolume on vol-",
        "sns:Publish is denied",
        "events does not answer",
        "has DeleteOnTermination",
        f"fix: aws ec2 modify-instance-attribute --instance-id {instance}",
        "fix: admit the functions' security group to port 2379",
        f"its tags also match {copy}",
    ):
        assert finding in said
    assert "doctor must pass" in cli(sandbox, "drill --yes", Exit.FAILED)
    assert all(machine.on for machine in sandbox.machines)


@pytest.mark.sandbox(schedules=False)
def test_unregister_lets_a_waiting_instance_go_on_and_coming_back_starts_paused(sandbox, tmp_path):
    before = sandbox.health()
    with sandbox.withheld("agent"):
        known = len(sandbox.machines)
        sandbox.terminate("c")
        new = sandbox.wait_for_launch(known)
        wait_for(lambda: sandbox.lifecycle_states().get(new) == "Pending:Wait", "the launch hook")
        assert "stays unfinished" in cli(sandbox, "unregister --yes")
        wait_for(lambda: sandbox.lifecycle_states().get(new) == "InService", "its release")
    assert {member.id for member in sandbox.etcd().members()} == before.member_ids
    assert "is not registered" in cli(sandbox, "status", Exit.BAD_INPUT)

    (tmp_path / "prod.yaml").write_text(json.dumps(sandbox.config))
    cli(sandbox, f"register {tmp_path}/prod.yaml")
    assert "it was unregistered" in sandbox.operate("status")["plan"]["pause"]["reason"]
    cli(sandbox, "resume")
    after = sandbox.wait_until_healthy()
    assert (after.instances["c"], after.members) == (new, before.members)


@pytest.mark.sandbox(start="empty")
def test_from_bootstrap_through_a_pause_to_a_replacement(sandbox):
    assert "pass --yes" in cli(sandbox, "bootstrap", Exit.BAD_INPUT)
    assert "HEALTHY prod: 3 of 3" in cli(sandbox, "bootstrap", stdin="prod\n")
    before = sandbox.wait_until_healthy()
    sandbox.etcd().put("/kept", "yes")
    assert "REFUSED" in cli(sandbox, "bootstrap --yes", Exit.FAILED)

    cli(sandbox, "pause --reason maintenance")
    pause = as_json(sandbox, "status")["plan"]["pause"]
    caller = sandbox.cloud.client("sts").get_caller_identity()["Arn"]
    assert (pause["reason"], caller.endswith(f":{pause['by']}")) == ("maintenance", True)
    assert "is paused by" in cli(sandbox, "replace c --yes", Exit.FAILED)
    with pytest.raises(FunctionFailed, match="is paused by"):
        sandbox.operate("replace", slot="c")
    sandbox.request("resume", request_id="once", reason="done", must_pass=True)
    cli(sandbox, "pause --reason again")
    sandbox.operate("resume", request_id="once")
    assert "PAUSED" in cli(sandbox, "status")
    assert "the pause is lifted" in cli(sandbox, "resume --reason finished")
    assert sandbox.wait_until_healthy().instances == before.instances

    assert "nothing changed" in cli(sandbox, "replace c", Exit.FAILED, stdin="y\n")
    replaced = as_json(sandbox, "replace c --yes")
    after = sandbox.wait_until_healthy()
    assert after.instances["c"] != before.instances["c"]
    assert after.members == before.members
    again = sandbox.operate("replace", slot="c", request_id=replaced["request_id"])
    assert again["accepted"]
    assert sandbox.wait_until_healthy().instances == after.instances

    history = as_json(sandbox, "history --limit 1000")
    incident = history["incidents"][-1]
    assert incident["seconds"] > 0
    timeline = cli(sandbox, f"history --incident {incident['incident']}")
    assert "REPAIRED in" in timeline
    assert f"attach {sandbox.volume_id('c')} to {after.instances['c']}" in timeline
    told = {(entry["kind"], entry["because"]) for entry in history["entries"]}
    assert told >= {("pause", "maintenance"), ("resume", "finished")}

    sandbox.stop("b")
    assert "One more failure loses quorum" in cli(sandbox, "status", Exit.DEGRADED)
    assert "would lose quorum" in cli(sandbox, "replace c --yes --discard-data", Exit.FAILED)
    assert sandbox.machine("c").on
    assert sandbox.etcd().get("/kept") == {"/kept": "yes"}


@pytest.mark.soak
def test_recover_shows_its_choice_asks_and_restores(sandbox):
    etcd = sandbox.etcd()
    etcd.put("/old", "1")
    saved = as_json(sandbox, "snapshot")
    etcd.put("/new", "2")
    assert "every etcd cluster has quorum" in cli(sandbox, "recover --yes", Exit.FAILED)
    before = sandbox.wait_until_healthy()
    survivor = sandbox.volume_id(before.leader)
    sandbox.terminate(*(set("abc") - {before.leader}), lose_volume=True)
    sandbox.wait_for_hold("quorum-lost")
    said = cli(sandbox, "status", Exit.NEEDS_A_PERSON)
    assert said.startswith("DOWN")
    assert said.endswith("Next: requorum recover prod")

    asked = cli(sandbox, "recover", Exit.FAILED, stdin="yes\n")
    assert f"Would take: member {survivor} May be lost:" in asked
    assert "snapshot snapshots/prod/" in asked
    assert "etcd-main" in sandbox.machine(before.leader).running
    assert "HEALTHY prod: 3 of 3" in cli(sandbox, "recover", stdin="prod\n")
    recovered = sandbox.wait_until_healthy()
    assert recovered.cluster_id != before.cluster_id
    assert etcd.get("/") == {"/old": "1", "/new": "2"}

    text = next(entry["text"] for entry in saved["entries"] if entry["kind"] == "snapshot")
    key = next(word for word in text.split() if "snapshots/" in word).rstrip(",.:")
    assert "neither a verified snapshot" in cli(sandbox, "recover --from nope --yes", Exit.FAILED)
    rolled = as_json(sandbox, f"recover --from {key} --yes")
    assert rolled["proposal"]["etcd"][0]["chosen"]["source"] == key
    assert sandbox.wait_until_healthy().cluster_id not in (before.cluster_id, recovered.cluster_id)
    assert etcd.get("/") == {"/old": "1"}
