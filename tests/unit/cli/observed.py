"""A healthy cluster of three as one pass sees it, and ways to spoil it."""

from requorum.model.certificates import Authority
from requorum.model.config import ClusterConfig
from requorum.model.ledger import EtcdRecord, Ledger, Seat, SlotRecord
from requorum.model.mail import Mailbox, Report
from requorum.model.observation import (
    Answer,
    Attachment,
    EtcdView,
    Group,
    GroupInstance,
    Instance,
    Member,
    Observation,
    RecordSet,
    Stored,
    Volume,
)
from requorum.model.snapshots import Snapshot

NOW = 1_800_000_000.0
DAY = 86400
SLOTS = "abc"
IDS = {slot: f"i-0{slot * 16}" for slot in SLOTS}
CONFIG = ClusterConfig.model_validate(
    {
        "version": 1,
        "name": "prod",
        "groups": ["masters"],
        "slots": list(SLOTS),
        "dns": {"zone_id": "Z1"},
        "kubernetes": {"secret": "requorum/prod/kubeconfig"},
        "etcd": {
            "main": {
                "host": "etcd-{slot}.example.com",
                "secret": "requorum/prod/etcd",
                "volume": {"tags": {"etcd": "{slot}/*"}},
            }
        },
    }
)


def healthy():
    members = tuple(Member(id=f"{s}1", name=s, peer_urls=(s,)) for s in SLOTS)
    seats = {s: Seat(member_id=f"{s}1", holder=IDS[s], volume_id=f"vol-{s}") for s in SLOTS}
    ledger = Ledger(
        slots={s: SlotRecord(instance_id=IDS[s]) for s in SLOTS},
        etcd={"main": EtcdRecord(cluster_id="c1d", seats=seats)},
    )
    listed = {i: GroupInstance(lifecycle="InService", zone="z") for i in IDS.values()}
    answer = Answer(
        cluster_id="c1d", member_id="0", version="3.5.16", leader_id="a1", members=members
    )
    snapshot = Snapshot(
        key="k", etcd="main", at=NOW - 660, cluster_id="c1d", revision=1, raft_term=1, raft_index=1,
        version="3.5.16", size=1,
    )  # fmt: skip
    return Observation(
        stored=Stored(ledger=ledger),
        groups={
            "masters": Group(name="masters", instances=listed, desired=3, min_size=3, max_size=3)
        },
        instances={
            IDS[s]: Instance(id=IDS[s], state="running", ip=f"10.0.0.{n}", vpc_id="vpc-1")
            for n, s in enumerate(SLOTS)
        },
        volumes={f"vol-{s}": volume(s) for s in SLOTS},
        records={
            (name, "A"): RecordSet(name=name, type="A", ttl=10, values=(f"10.0.0.{n}",))
            for n, name in enumerate(f"etcd-{s}.example.com" for s in SLOTS)
        },
        mail={i: Mailbox(report=Report(instance_id=i, at=NOW - 30)) for i in IDS.values()},
        etcd={
            "main": EtcdView(
                probes={IDS[s]: answer.but(member_id=f"{s}1") for s in SLOTS},
                authority=Authority(expires=NOW + 900 * DAY, client_expires=NOW + 300 * DAY),
                snapshots=(snapshot,),
            )
        },
    )


def volume(slot, **attachment):
    return Volume(
        id=f"vol-{slot}",
        zone="z",
        state="in-use",
        created_at=0,
        tags={"etcd": f"{slot}/a,b,c", "requorum:managed": "true"},
        attachment=Attachment(
            instance_id=IDS[slot], device="/dev/sdf", state="attached", **attachment
        ),
    )


def with_view(seen, **changes):
    return seen.but(etcd={"main": seen.etcd["main"].but(**changes)})


def with_probes(seen, **by_slot):
    probes = seen.etcd["main"].probes | {IDS[slot]: probe for slot, probe in by_slot.items()}
    return with_view(seen, probes={key: probe for key, probe in probes.items() if probe})


def without(seen, slot):
    """Its instance is terminated and its volume deleted."""
    gone = Instance(id=IDS[slot], state="terminated")
    volumes = {key: each for key, each in seen.volumes.items() if key != f"vol-{slot}"}
    seen = seen.but(instances=seen.instances | {IDS[slot]: gone}, volumes=volumes)
    return with_probes(seen, **{slot: None})
