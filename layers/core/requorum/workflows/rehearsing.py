"""Ordering a rehearsal, and following one that an operator has asked for."""

import hashlib

from requorum.model import moments, points, rescues, snapshot_keys
from requorum.model import operations as ask
from requorum.model.config import ClusterConfig
from requorum.model.errors import BadInput, Refused
from requorum.model.points import Point
from requorum.model.rehearsals import Order, Placed, Placements, Progress, Witness
from requorum.model.snapshots import Snapshot
from requorum.planning.draft import Draft
from requorum.planning.guards import Doubt, rehearsing
from requorum.planning.guards.comparison import patience
from requorum.planning.state import State
from requorum.ports import Ports
from requorum.workflows.compare import one_round
from requorum.workflows.locating import locate
from requorum.workflows.observe import Observer

# The least for one member, and the most for all of them together.
_HASH_SECONDS = (5, 40)


def order_for(ports: Ports, state: State, backup: Snapshot, name: str, cause: str) -> Order:
    """`backup` is what the restore is to give, with the source as its key."""
    return Order(
        id=hashlib.sha256(f"{name}/{backup.etcd}".encode()).hexdigest()[:16],
        at=ports.runtime.now(),
        cluster=state.config.name,
        etcd=backup.etcd,
        bucket=ports.snapshots.bucket,
        source=backup.key,
        size=backup.size,
        cause=cause,
    )


def witness(ports: Ports, state: State, backup: Snapshot) -> Witness | None:
    """None once the members have compacted that revision away."""
    spec, roster = state.config.etcd[backup.etcd], state.roster(backup.etcd)
    if backup.cluster_id != roster.cluster_id:
        return None
    seconds = patience(roster, *_HASH_SECONDS)
    until = ports.runtime.now() + max(_HASH_SECONDS)
    digests, _ = one_round(ports, spec, roster, backup.revision, seconds, until)
    return rehearsing.witness_of(backup.revision, list(digests.values()), roster.voters)


def verify(ports: Ports, config: ClusterConfig, asked: ask.Verify) -> Placements:
    """Nothing is ordered unless all of it can be."""
    assert ports.rehearsals
    state = Draft(config, Observer(ports, config).observe(full=False), ports.runtime.now())
    name, placed = asked.request_id or ports.runtime.nonce(), list[Placed]()
    for etcd in _etcds(config, asked):
        backup = _described(
            ports, config, etcd, asked.source or _located(ports, state, etcd, asked)
        )
        host = None
        if rehearsing.is_left_to_agents(state) and not asked.here:
            host = rehearsing.host_for(state, etcd, backup.size, len(placed))
        if isinstance(host, Doubt):
            raise Refused(f"no master can try it now ({host.why}); --here tries it on this machine")
        order = order_for(ports, state, backup, name, f"asked by {asked.by}")
        placed.append(
            Placed(order=order.but(witness=witness(ports, state, backup)), instance_id=host)
        )
    for each in placed:
        if each.instance_id:
            ports.rehearsals.place(each.instance_id, each.order)
    return Placements(cluster=config.name, placed=tuple(placed))


def follow(ports: Ports, asked: ask.Verified) -> Progress:
    """Once there is a record, the snapshot function is asked to tell of it."""
    assert ports.rehearsals
    records = ports.rehearsals.list(asked.cluster, asked.etcd)
    if record := next((each for each in records if each.id == asked.id), None):
        ports.rehearsals.have_told(asked.cluster)
        if (result := ports.rehearsals.result(record)) is None:
            raise Refused(f"{record.key} cannot be understood")
        return Progress(result=result)
    if asked.instance is None:
        return Progress()
    mailbox = ports.store.mail([asked.instance], ())[asked.instance]
    report = rehearsing.live_report(mailbox.report, ports.runtime.now())
    if report is None or asked.id not in report.rehearsing:
        return Progress()
    return Progress(is_working=True, problem=report.rehearsing[asked.id] or None)


def _etcds(config: ClusterConfig, asked: ask.Verify) -> list[str]:
    names = list(config.etcd)
    if asked.etcd and asked.etcd not in names:
        raise BadInput(f"etcd: {config.name} has no {asked.etcd}; {ask.suggest(asked.etcd, names)}")
    names = [asked.etcd] if asked.etcd else names
    if asked.to_revision and len(names) > 1:
        raise BadInput(f"to_revision: each of {', '.join(names)} has its own; name one with --etcd")
    if asked.source is None:
        return names
    folders = {
        n: (snapshot_keys.folder(config.name, n), rescues.folder(config.name, n)) for n in names
    }
    if not (named := [name for name in names if asked.source.startswith(folders[name])]):
        raise BadInput(_unlisted(config, asked.source))
    return named


def _located(ports: Ports, state: State, etcd: str, asked: ask.Verify) -> str:
    assert ports.changes
    record = state.record(etcd)
    return locate(
        *(ports.snapshots, ports.changes, state.config.name, etcd, record.cluster_id),
        at=moments.parse(asked.to, state.now) if asked.to else None,
        revision=asked.to_revision,
        former=record.former_clusters,
    )


def _described(ports: Ports, config: ClusterConfig, etcd: str, source: str) -> Snapshot:
    """A mistyped source must not be recorded, and paged for, as a damaged one."""
    assert ports.changes and ports.rehearsals
    key, point = points.base_of(source), Point.named(source)
    is_named = key == source or (point and snapshot_keys.named(key))
    if not is_named or (base := ports.rehearsals.backup(key)) is None:
        raise BadInput(_unlisted(config, source))
    if point is None:
        return base
    pieces = ports.changes.after(config.name, etcd, base.cluster_id, base.raft_index)
    if (made := points.as_snapshot(point, base, pieces)) is None:
        raise BadInput(f"from: the stored changes do not reach entry {point.index}")
    if point.revision > max([base.revision, *(each.revision for each in pieces)]):
        raise BadInput(f"from: the stored changes do not reach revision {point.revision}")
    return made


def _unlisted(config: ClusterConfig, source: str) -> str:
    listing = f"requorum backup list --all --cluster {config.name}"
    return f"from: {source} is not a backup of {config.name}; {listing} shows them"
