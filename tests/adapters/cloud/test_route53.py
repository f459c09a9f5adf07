"""The simulated Route 53 compares and swaps, and the resolver follows it."""

import pytest

from requorum_sandbox.cloud import Resolution
from tests.adapters.cloud.rig import change, instance, refused, run_instance

pytestmark = pytest.mark.servers

NAME = "etcd-c.example.internal"


@pytest.fixture
def zone(cloud):
    return cloud.create_zone("example.internal")


@pytest.fixture
def submit(cloud, zone):
    return lambda *changes: cloud.client("route53").change_resource_record_sets(
        HostedZoneId=zone, ChangeBatch={"Changes": changes}
    )


@pytest.mark.parametrize(
    ("bad", "saying"),
    [
        ([change("DELETE", NAME, "198.18.3.9")], "do not match the current values"),
        ([change("DELETE", NAME, "198.18.3.10", ttl=60)], "do not match the current values"),
        ([change("DELETE", NAME, "198.18.3.10")] * 2, "was not found"),
        ([change("CREATE", NAME.upper() + ".", "198.18.3.11")], "already exists"),
        ([change("UPSERT", NAME, "a.example", kind="CNAME")], "conflicts"),
        ([change("UPSERT", NAME, "2001:db8::1")], "not a value of type A"),
        ([change("CREATE", "badexample.internal", "198.18.3.11")], "not permitted in zone"),
    ],
)
def test_one_bad_change_fails_the_whole_batch(cloud, submit, bad, saying):
    submit(change("CREATE", NAME, "198.18.3.10"))
    with refused("InvalidChangeBatch", saying):
        submit(change("CREATE", "other.example.internal", "198.18.1.1"), *bad)
    assert cloud.resolve(NAME, "A").values == ("198.18.3.10",)
    assert not cloud.resolve("other.example.internal", "A").exists


def test_the_resolver_follows_a_swap_and_knows_the_instances(cloud, ec2, submit):
    submit(change("CREATE", NAME, "198.18.3.10", "198.18.3.11"))
    submit(
        change("DELETE", NAME, "198.18.3.11", "198.18.3.10"), change("CREATE", NAME, "198.18.3.12")
    )
    assert cloud.resolve(NAME.upper(), "A") == Resolution(True, True, 10, ("198.18.3.12",))
    assert cloud.resolve(NAME, "AAAA") == Resolution(True, True, 900)
    assert cloud.resolve("none.example.internal", "A") == Resolution(True, False, 900)
    assert not cloud.resolve("example.org", "A").in_zone
    name = instance(ec2, run_instance(ec2))["PrivateDnsName"]
    assert cloud.resolve(name, "A").values == ("198.18.1.10",)
    assert cloud.resolve("10.1.18.198.in-addr.arpa.", "PTR").values == (f"{name}.",)


def test_a_listing_starts_at_a_position_in_order_of_reversed_labels(cloud, zone, submit):
    names = ["B", "a.z", "*.c", "d"]
    submit(*(change("CREATE", f"{name}.example.internal", "198.18.1.1") for name in names))
    listing = cloud.client("route53").list_resource_record_sets(
        HostedZoneId=f"/hostedzone/{zone}", StartRecordName="a.example.internal", MaxItems="3"
    )
    found = [one["Name"] for one in listing["ResourceRecordSets"]] + [listing["NextRecordName"]]
    assert found == [f"{name}.example.internal." for name in ("b", "\\052.c", "d", "a.z")]
    assert listing["IsTruncated"]
