import pytest

from requorum_sandbox.cloud import Cloud
from requorum_sandbox.cloud.access import LOG_VARIABLE
from tests.adapters.cloud.rig import RecordingMachines, write_stack


@pytest.fixture
def machines():
    return RecordingMachines()


@pytest.fixture
def cloud(machines, tmp_path, monkeypatch):
    # What these tests do in a role's name must not count as the product's use of a permission.
    monkeypatch.delenv(LOG_VARIABLE, raising=False)
    with Cloud(machines, tmp_path / "cloud") as started:
        yield started
    assert started.crashes == []


@pytest.fixture
def ec2(cloud):
    return cloud.client("ec2")


@pytest.fixture
def scaling(cloud):
    return cloud.client("autoscaling")


@pytest.fixture
def stack(cloud, tmp_path):
    """A small stack whose function `probe` does what its event says."""
    return cloud.deploy("small", template=write_stack(tmp_path), schedules=False)
