"""The simulated Lambda, the rules that feed it, and the stack that defines both."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from requorum_sandbox.errors import SandboxError
from tests.adapters.cloud.rig import refused, run_instance, until, write_stack

pytestmark = pytest.mark.servers


def exists(pid):
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    return True


def test_a_worker_is_reused_and_gets_only_the_templates_environment(cloud, stack):
    def invoke(payload, **more):
        name = stack.resources["Probe"]
        reply = cloud.client("lambda").invoke(FunctionName=name, Payload=payload, **more)
        return reply["StatusCode"], reply.get("FunctionError"), reply["Payload"].read()

    first = json.loads(invoke("{}")[2])
    assert first["environment"]["TABLE"] == stack.table
    assert "PYTEST_CURRENT_TEST" not in first["environment"]
    assert 0 < first["left"] <= 60_000
    status, error, body = invoke('{"raise": "no good"}')
    assert (status, error, json.loads(body)["errorMessage"]) == (200, "Unhandled", "no good")
    assert invoke("{}", InvocationType="Event") == (202, None, b"")
    with refused("InvalidRequestContentException"):
        invoke("{")
    cloud.functions.wait_idle()
    assert [one.pid for one in cloud.functions.invocations()] == [first["pid"]] * 3
    assert invoke("{}", InvocationType="DryRun") == (204, None, b"")
    assert "ValueError: no good" in cloud.functions.logs("probe")
    assert cloud.functions.invocations()[2].log == "handling {}\n"


def test_a_worker_that_overruns_or_dies_is_replaced(cloud, tmp_path):
    cloud.deploy(template=write_stack(tmp_path), parameters={"Seconds": 2}, schedules=False)
    late = cloud.functions.invoke("probe", {"sleep": 600})
    assert late.error == "Sandbox.Timedout: Task timed out after 2.00 seconds"
    assert cloud.functions.invoke("probe", {"exit": 1}).error.startswith("Runtime.ExitError")
    until(lambda: not exists(late.pid))
    assert cloud.functions.invoke("probe", {}).cold


def test_a_handler_that_cannot_be_imported_says_why(cloud, stack, tmp_path):
    (tmp_path / "probe/handler.py").write_text("import missing_library")
    for _ in range(2):
        assert "missing_library" in cloud.functions.invoke("probe", {}).error


def test_concurrent_invocations_get_a_process_each_and_none_outlives_the_cloud(cloud, stack):
    for _ in range(3):
        cloud.functions.enqueue("probe", b'{"sleep": 600}')
    until(lambda: cloud.functions.logs().count("handling") == 3)
    pids = {one.pid for one in cloud.functions.running()} | {
        cloud.functions.invoke("probe", {}).pid
    }
    assert len(pids) == 4
    cloud.close()
    assert not any(map(exists, pids))


def test_workers_end_when_the_clouds_process_is_killed(tmp_path):
    script = """
import os, signal, sys
from pathlib import Path
from requorum_sandbox.cloud import Cloud
cloud = Cloud(None, Path(sys.argv[1]).parent)
cloud.start()
cloud.deploy(template=Path(sys.argv[1]))
print(cloud.functions.invoke("probe", {}).pid, flush=True)
os.kill(os.getpid(), signal.SIGKILL)
"""
    done = subprocess.run(
        [sys.executable, "-c", script, write_stack(tmp_path)], capture_output=True
    )
    pid = int(done.stdout)
    assert until(lambda: not exists(pid))


@pytest.mark.parametrize(("runtime", "preloaded"), [("forked", True), ("cold", False)])
def test_only_a_forked_worker_finds_libraries_loaded(cloud, tmp_path, runtime, preloaded):
    cloud.deploy(template=write_stack(tmp_path), runtime=runtime, preload=["yaml"] * preloaded)
    assert ("yaml" in cloud.functions.invoke("probe", {}).result["modules"]) is preloaded


def test_a_preloaded_module_may_print_and_set_variables(cloud, tmp_path, monkeypatch):
    (tmp_path / "noisy.py").write_text("import os; print('hello'); os.environ['CHOSEN'] = 'yes'")
    monkeypatch.syspath_prepend(tmp_path)
    cloud.deploy(template=write_stack(tmp_path), preload=["noisy"])
    assert cloud.functions.invoke("probe", {}).result["environment"]["CHOSEN"] == "yes"


def test_built_code_runs_on_lambdas_python_with_its_layer_and_nothing_else(cloud, tmp_path):
    template, build = write_stack(tmp_path), tmp_path / "build"
    (build / "Layer/python").mkdir(parents=True)
    (tmp_path / "probe/handler.py").rename(build / "Layer/python/layered.py")
    (build / "Probe").mkdir()
    (build / "Probe/handler.py").write_text("from layered import handler")
    cloud.deploy(template=template, runtime="built", build=build)
    result = cloud.functions.invoke("probe", {}).result
    assert (result["python"], "awslambdaric" in result["modules"]) == ([3, 13], True)
    again = cloud.functions.invoke("probe", {"write": ["a"]})
    assert (again.error, again.pid) == (
        "ModuleNotFoundError: No module named 'boto3'",
        result["pid"],
    )


def test_a_failing_event_is_tried_three_times_and_then_kept(cloud, stack):
    cloud.delays.retry = (0, 0)
    cloud.functions.enqueue("probe", b'{"raise": "malformed"}')
    (failure,) = until(cloud.failures)
    assert len(cloud.functions.invocations()) == 3
    (message,) = cloud.client("sqs").receive_message(QueueUrl=stack.resources["Failures"])[
        "Messages"
    ]
    assert json.loads(message["Body"]) == failure
    assert failure["requestPayload"] == {"raise": "malformed"}
    assert failure["responsePayload"]["errorMessage"] == "malformed"


def test_rules_choose_the_events_and_a_dropped_one_can_be_delivered_late(cloud, ec2, stack):
    def lose_an_instance():
        ec2.terminate_instances(InstanceIds=[run_instance(ec2)])
        until(lambda: cloud.events.sent[-1]["detail"]["state"] == "terminated")
        ec2.describe_instances()  # returns once the event has been routed
        cloud.functions.wait_idle()
        return cloud.events.sent[-1]

    cloud.events.drop()
    dropped = lose_an_instance()
    cloud.events.restore()
    delivered = lose_an_instance()
    assert cloud.events.deliver(dropped) == ["probe"]
    cloud.functions.wait_idle()
    assert [one.event for one in cloud.functions.invocations()] == [delivered, dropped]


def test_schedules_fire_on_request_and_by_themselves(cloud, stack):
    cloud.events.tick(minutes=1440)
    cloud.functions.wait_idle()
    cloud.delays.minute, cloud.events.schedules = 0.2, True
    until(lambda: len(cloud.functions.invocations()) > 2)
    daily, *others = [one.event for one in cloud.functions.invocations()]
    assert daily == {"daily": True}
    assert {event["detail-type"] for event in others} == {"Scheduled Event"}


def test_put_events_and_notifications_are_recorded(cloud, stack):
    entry = {"Source": "requorum", "DetailType": "RepairHeld", "Detail": '{"cluster": "prod"}'}
    reply = cloud.client("events").put_events(Entries=[entry, entry | {"Detail": "["}])
    assert reply["FailedEntryCount"] == 1
    assert [event["detail"] for event in cloud.events.published] == [{"cluster": "prod"}]
    cloud.client("sns").publish(TopicArn=stack.resources["Topic"], Subject="held", Message="why")
    with refused("InvalidParameter"):
        cloud.client("sns").publish(TopicArn=stack.resources["Topic"], Message="")
    assert [(one["Subject"], one["Message"]) for one in cloud.events.notifications] == [
        ("held", "why")
    ]


def test_sam_remote_invoke_finds_the_function_by_its_stack(cloud, stack, tmp_path):
    (described,) = cloud.client("cloudformation").describe_stacks(StackName="small")["Stacks"]
    assert described["Outputs"] == [{"OutputKey": "Table", "OutputValue": stack.table}]
    with refused("ValidationError", "does not exist"):
        cloud.client("cloudformation").describe_stacks(StackName="other")
    sam = Path(sys.executable).with_name("sam")
    done = subprocess.run(
        [sam, "remote", "invoke", "Probe", "--stack-name", "small", "--event", '{"raise": "here"}'],
        env=cloud.environment() | {"SAM_CLI_TELEMETRY": "0", "HOME": str(tmp_path)},
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert '"errorMessage": "here"' in done.stdout, done.stderr


def test_a_wrong_parameter_or_a_missing_build_is_named(cloud, tmp_path):
    template = write_stack(tmp_path)
    with pytest.raises(SandboxError, match="no parameter Secnods"):
        cloud.deploy(template=template, parameters={"Secnods": 1})
    with pytest.raises(SandboxError, match="Run `sam build` first"):
        cloud.deploy(template=template, runtime="built")
