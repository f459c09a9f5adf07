"""`repair` and the agent are killed at the points of a recorded repair, on real etcd."""

import pytest

from tests.scenarios.crash_rig import CrashRig, marked_sandbox

pytestmark = pytest.mark.xdist_group("crashes")

# Six for each way, so a dozen in all. Each has to be among the recorded points.
SAMPLE = {
    "resume": {
        ("dynamodb:TransactWriteItems ledger", "after"),
        ("ec2:AttachVolume", "after"),
        ("route53:ChangeResourceRecordSets", "before"),
        ("kubernetes:ApproveCsr", "after"),
        ("autoscaling:CompleteLifecycleAction", "before"),
        ("agent:start", "after"),
    },
    "replace": {
        ("etcd:RemoveMember", "before"),
        ("ec2:CreateVolume", "after"),
        ("etcd:AddLearner", "after"),
        ("etcd:PromoteLearner", "after"),
        ("agent:start", "before"),
        ("agent:enable", "before"),
    },
}


@pytest.fixture(scope="module")
def rig():
    with marked_sandbox(kubernetes=True) as sandbox, sandbox.writer() as writer:
        yield CrashRig(sandbox, writer)


@pytest.mark.timeout(900)
@pytest.mark.parametrize("way", SAMPLE)
def test_the_next_run_finishes_after_a_crash_at_a_sample_of_the_points(rig, way):
    points = [p for p in rig.record(way) if p.nth == 1 and (p.call, p.when) in SAMPLE[way]]
    assert len(points) == len(SAMPLE[way])
    for point in points:
        assert rig.crash(way, point), point


@pytest.mark.soak
@pytest.mark.timeout(3600)
@pytest.mark.parametrize("way", SAMPLE)
def test_the_next_run_finishes_after_a_crash_at_every_point(rig, way):
    points = rig.record(way)
    missed = [point for point in points if not rig.crash(way, point)]
    print(f"{way}: crashed at {len(points) - len(missed)} of {len(points)} recorded points")
    print(f"not reached again: {[tuple(point) for point in missed]}")
    # How often the table is written depends on how many passes a repair takes.
    assert all(point.nth > 1 for point in missed)
    assert len(missed) < len(points) / 5
