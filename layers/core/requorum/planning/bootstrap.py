"""Founding a cluster where there has never been one, and only on request."""

from requorum.model import tags
from requorum.model.base import Unknown
from requorum.model.ledger import Founding
from requorum.model.observation import Answer
from requorum.planning import claims, ways
from requorum.planning.draft import Draft
from requorum.planning.founding import found
from requorum.planning.membership import is_ready
from requorum.planning.verdicts import accept, refuse, unanswered


def _unfounded(draft: Draft) -> list[str]:
    def never_ran(etcd: str) -> bool:
        record = draft.record(etcd)
        if first := record.founding:
            lost = ways.why_data_is_lost(draft, etcd, first.slot)
            return first.kind == "bootstrap" and lost is not None
        return record.cluster_id is None and record.recovery is None

    return [etcd for etcd in draft.config.etcd if never_ran(etcd)]


def begin_bootstrap(draft: Draft) -> None:
    """Let the slots be prepared. Nothing starts until every volume has been looked at."""
    if not draft.covers():
        return
    etcds = _unfounded(draft)
    for request in unanswered(draft, "bootstrap"):
        objections = (_objection(draft, etcd) for etcd in etcds)
        if not etcds:
            refuse(draft, request, f"{draft.config.name} has members already")
        elif objection := next(filter(None, objections), None):
            refuse(draft, request, objection)
    wanted = bool(unanswered(draft, "bootstrap"))
    for etcd in etcds:
        token = draft.record(etcd).bootstrap_token
        if wanted and token is None and not _doubt(draft, etcd):
            seats = {
                slot: seat for slot, seat in draft.record(etcd).seats.items() if not seat.ran_on
            }
            token = draft.token("bootstrap", etcd)
            draft.set_record(etcd, cluster_id=None, founding=None, seats=seats)
        draft.set_record(etcd, bootstrap_token=token if wanted else None)
    for slot in draft.config.slots if draft.etcds else ():
        draft.set_slot(slot)


def _objection(draft: Draft, etcd: str) -> str | None:
    view = draft.view(etcd)
    for instance_id, probe in view.probes.items():
        if isinstance(probe, Answer):
            return f"a member of {etcd} answers on {instance_id}"
        if probe.kind in ("tls", "auth"):
            return f"something listens for {etcd} on {instance_id}: {probe.detail}"
    if view.snapshots and not isinstance(view.snapshots, Unknown):
        return f"{etcd} has a snapshot, {view.snapshots[0].key}; use recover"
    for instance_id in draft.instances:
        report = draft.duty_report(instance_id, etcd)
        if report and report.data and report.data.kind != "blank":
            return f"{report.volume_id or instance_id} holds data ({report.data.kind})"
    for slot in draft.config.slots:
        matching = claims.matching_volumes(draft, etcd, slot)
        chosen = draft.seat(etcd, slot).volume_id
        for volume in matching:
            if tags.MEMBER_ID in volume.tags or volume.copied_from:
                return f"{volume.id} has held a member's data, or is a copy"
            if len(matching) > 1 or chosen not in (None, volume.id):
                return f"{volume.id} carries slot {slot}'s tags, and may hold data"
    return None


def _doubt(draft: Draft, etcd: str) -> bool:
    view = draft.view(etcd)
    unsure = [
        instance_id
        for instance_id in draft.instances
        if draft.runs_etcd(instance_id)
        and not draft.is_gone(instance_id)
        and not draft.lifecycle(instance_id).startswith("Warmed")
        and getattr(view.probes.get(instance_id), "kind", None) != "refused"
    ]
    if unsure:
        draft.wait(f"it is not known yet that {', '.join(unsure)} run no {etcd}", "fast")
    elif view.snapshots != () or draft.blind_since is not None:
        draft.wait(f"it is not known yet that {etcd} has no data and no snapshot", "fast")
    else:
        return False
    return True


def finish_bootstrap(draft: Draft) -> None:
    etcds = [etcd for etcd in draft.etcds if draft.record(etcd).bootstrap_token]
    requests = unanswered(draft, "bootstrap")
    if not (etcds and requests and draft.covers()) or etcds != _unfounded(draft):
        return
    slots = draft.config.slots
    ready = [is_ready(draft, etcd, slot) for etcd in etcds for slot in slots]
    if not all(ready) or any(_doubt(draft, etcd) or _objection(draft, etcd) for etcd in etcds):
        return
    instance_id = draft.slots[slots[0]].instance_id
    assert instance_id
    for etcd in etcds:
        token = draft.record(etcd).bootstrap_token
        assert token
        first = Founding(
            kind="bootstrap", token=token, slot=slots[0], instance_id=instance_id, since=draft.now
        )
        cluster_id = found(draft, etcd, first)
        because = f"{requests[0].by} asked, and no member, data or snapshot exists"
        draft.fact(f"bootstrap {etcd} as cluster {cluster_id}", because)
    for request in requests:
        accept(draft, request, f"bootstrapping {', '.join(etcds)} on {instance_id}")
