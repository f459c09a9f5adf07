"""What the recovery and adoption scenarios share."""

import json
import re
from pathlib import Path

from requorum_agent.data import disk
from requorum_sandbox.waiting import wait_for

BILLION = 1_000_000_000
DOCS = Path(__file__).parents[2] / "docs"


def shell_blocks(page):
    return re.findall(r"```sh\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)


class Manual:
    """A page's shell blocks, each found by a piece of its text."""

    def __init__(self, page):
        self._blocks = shell_blocks(page)

    def __getitem__(self, piece):
        (block,) = (block for block in self._blocks if piece in block)
        return block


def words(text):
    """Output without its line breaks."""
    return " ".join(text.split())


def put(sandbox, key, value, etcd="main"):
    """Write, and wait until every member has it, so that any survivor does."""
    client = sandbox.etcd(etcd)
    wait_for(lambda: client("put", key, value), f"a write of {key}")
    for slot in sandbox.slots:
        wait_for(lambda slot=slot: client.get(key, via=slot), f"{key} on {slot}")


def get(sandbox, key, etcd="main"):
    (values,) = wait_for(lambda: (sandbox.etcd(etcd).get(key),), f"a read of {key}")
    return values.get(key)


def snapshot_keys(sandbox):
    listing = sandbox.cloud.client("s3").list_objects_v2(
        Bucket=sandbox.stack.bucket, Prefix=f"snapshots/{sandbox.name}/main/"
    )
    return sorted(item["Key"] for item in listing.get("Contents", ()))


def take_snapshot(sandbox):
    sandbox.request("snapshot", must_pass=True)
    return snapshot_keys(sandbox)[-1]


def download(sandbox, key):
    return (
        sandbox.cloud.client("s3").get_object(Bucket=sandbox.stack.bucket, Key=key)["Body"].read()
    )


def upload(sandbox, key, body):
    sandbox.cloud.client("s3").put_object(Bucket=sandbox.stack.bucket, Key=key, Body=body)


def start_agents_beside_etcd(sandbox, machines):
    """Return when each agent says that only the other etcd keeps it from starting the member."""
    for machine in machines:
        sandbox.install_agent(machine)

    def waiting():
        sandbox.sweep(wait=False)
        return all("the agent did not start" in machine.log("agent") for machine in machines)

    wait_for(waiting, "the agents to be ready", pause=2)


def delete_ledger(sandbox):
    key = {"pk": {"S": f"cluster#{sandbox.name}"}, "sk": {"S": "ledger"}}
    sandbox.cloud.client("dynamodb").delete_item(TableName=sandbox.stack.table, Key=key)


def proposal(sandbox, *options):
    done = sandbox.cli("recover", "--dry-run", "--json", *options)
    assert done.returncode == 0, done.stdout + done.stderr
    return json.loads(done.stdout)["proposal"]


def recover(sandbox, *options):
    done = sandbox.cli("recover", "--yes", *options)
    assert done.returncode == 0, done.stdout + done.stderr
    return sandbox.wait_until_healthy()


def wait_for_new_cluster(sandbox, old):
    def new():
        if not sandbox.cloud.functions.running("repair"):
            sandbox.sweep(wait=False)
        return sandbox.health().cluster_id != old

    wait_for(new, "a recovered cluster", timeout=240, pause=1)
    return sandbox.wait_until_healthy()


def set_aside(sandbox, volume_id):
    """The cluster ID of each set-aside data directory on a volume."""
    members = sorted(sandbox.volume_path(volume_id).glob("set-aside/*/member"))
    return [disk.examine(member)[0].cluster_id for member in members]


def has_config_map(sandbox, name):
    return name in wait_for(lambda: sandbox.control_plane.objects("configmaps"), "the ConfigMaps")


def create_config_map(sandbox, name):
    sandbox.kubectl("create", "configmap", name)
    key = f"/registry/configmaps/default/{name}"
    for slot in sandbox.slots:
        assert sandbox.etcd().get(key, via=slot)
