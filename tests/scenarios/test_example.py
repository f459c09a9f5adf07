"""The last commands of examples/three-masters, on groups like those that its template makes."""

from pathlib import Path

import pytest

FILE = Path(__file__).parents[2] / "examples/three-masters/prod.yaml"


@pytest.mark.sandbox(group_per_slot=True, hooks=False, start="empty", registered=False)
def test_the_examples_cluster_file_founds_a_cluster_on_volumes_of_its_own(sandbox):
    cluster_file, pki = sandbox.folder / "prod.yaml", sandbox.folder / "pki"
    cluster_file.write_text(
        FILE.read_text().replace("Z0123456789", sandbox.zone_id) + "timers: {name_wait: 2s}\n"
    )
    pki.mkdir()
    authority = sandbox.authorities["main"]
    (pki / "ca.crt").write_text(authority.cert)
    (pki / "ca.key").write_text(authority.credential.key)

    for command in (("register", cluster_file, "--pki", pki, "--hooks"), ("bootstrap", "prod")):
        done = sandbox.cli(*command, stdin="prod\n")
        assert done.returncode == 0, done.stdout + done.stderr
    health = sandbox.wait_until_healthy()

    for slot, instance_id in health.instances.items():
        named = [{"Name": "tag:Name", "Values": [f"prod-etcd-{slot}"]}]
        (volume,) = sandbox.cloud.client("ec2").describe_volumes(Filters=named)["Volumes"]
        assert (volume["Encrypted"], volume["Attachments"][0]["InstanceId"]) == (True, instance_id)
