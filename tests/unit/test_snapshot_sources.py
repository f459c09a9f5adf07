from requorum.model.observation import Alarm, Answer, EtcdView, Member
from requorum.planning.snapshot_sources import sources, why_no_source
from tests.unit.csr_world import C2, NOW, A, B, draft_of

MEMBERS = tuple(Member(id=each, peer_urls=()) for each in "abc")


def world(**changes):
    """a leads. Each keyword changes that member's answer."""
    healthy = Answer(cluster_id="c1", member_id="a", version="3.5", leader_id="a", members=MEMBERS)
    probes = {
        instance.id: healthy.but(member_id=member, **changes.get(member, {}))
        for instance, member in zip((A, B, C2), "abc", strict=True)
    }
    return draft_of(etcd={"main": EtcdView(probes=probes)})


def test_followers_come_first_and_an_instance_that_is_about_to_go_last():
    draft = world()
    assert sources(draft, "main") == ["b", "c", "a"]
    draft.set_instance(B.id, warned_at=NOW)
    assert sources(draft, "main") == ["c", "a", "b"]


def test_another_clusters_member_and_one_without_quorum_are_no_source():
    strays = {"b": {"cluster_id": "f"}, "c": {"members": None}}
    assert sources(world(**strays), "main") == ["a"]
    draft = world(a={"members": None}, **strays)
    assert sources(draft, "main") == []
    assert "i-b is of cluster f" in why_no_source(draft, "main")


def test_a_corrupt_member_is_no_source_and_a_full_one_is():
    def alarmed(member_id, kind):
        return world(a={"alarms": (Alarm(member_id=member_id, kind=kind),)})

    assert sources(alarmed("b", "NOSPACE"), "main") == ["b", "c", "a"]
    assert sources(alarmed("b", "CORRUPT"), "main") == ["c", "a"]
    assert sources(alarmed("0", "CORRUPT"), "main") == []
