"""Coming back from quorum loss: stop every member, then restore once from the best data."""

from requorum.model import tags
from requorum.model.base import quorum
from requorum.model.holds import HoldCode
from requorum.model.ledger import Founding, Recovery
from requorum.model.mail import Data
from requorum.model.observation import Answer
from requorum.model.plan import Pace
from requorum.model.snapshots import Candidate, EtcdProposal
from requorum.planning import claims, survivors, ways
from requorum.planning.assignments import must_stop
from requorum.planning.draft import Draft
from requorum.planning.founding import found
from requorum.planning.proposal import proposal_for, why_blind
from requorum.planning.verdicts import accept, refuse, unanswered
from requorum.planning.versions import runs_allowed_version
from requorum.planning.volumes import why_foreign

# More revisions than a cluster makes between a snapshot and its loss.
_REVISION_LEAP = 1_000_000_000
# Before writes are given up unattended, EC2 has to deny a volume on every read for this long.
_PROVED_MISSING = 30


def begin_recovery(draft: Draft) -> None:
    if not draft.covers():
        return
    for request in unanswered(draft, "recover"):
        if cause := why_blind(draft):
            draft.wait(f"a recovery cannot start: {cause}", "fast")
            return
        proposal = proposal_for(draft, request.source)
        if proposal.refusal:
            refuse(draft, request, proposal.refusal)
        elif proposal.basis != request.basis:
            refuse(draft, request, "the cluster has changed since that proposal; run recover again")
        else:
            said = [_begin(draft, part, request.by, request.source) for part in proposal.etcd]
            accept(draft, request, "; ".join(said))
    if draft.config.recovery == "automatic":
        _begin_unattended(draft)


def _begin_unattended(draft: Draft) -> None:
    doomed = [etcd for etcd in draft.etcds if _is_majority_gone(draft, etcd)]
    for part in proposal_for(draft, None).etcd if doomed else ():
        if part.etcd not in doomed or part.chosen is None:
            continue
        if draft.config.dry_run:
            draft.fact(f"recover {part.etcd} from {part.chosen.source}", "recovery: automatic")
        else:
            _begin(draft, part, "recovery: automatic", None)


def _is_majority_gone(draft: Draft, etcd: str) -> bool:
    record = draft.record(etcd)
    if record.recovery or draft.roster(etcd).has_quorum:
        return False
    voters = [seat for seat in record.seats.values() if seat.member_id and not seat.learner]
    absent = [
        seat
        for seat in voters
        if (draft.is_gone(seat.holder) or seat.holder is None) and not seat.untraced and seat.ran_on
    ]
    destroyed = {volume.id for volume in draft.volumes.values() if volume.is_destroyed}
    missing = [s for s in absent if s.ran_on in destroyed or s.volume_missing_since is not None]
    if len(missing) < quorum(len(voters)):
        return False
    patience = min(_PROVED_MISSING, draft.timers.forget_after)
    proved = [
        s
        for s in missing
        if s.ran_on in destroyed or draft.passed(s.volume_missing_since, patience)
    ]
    draft.wait(f"{etcd} is recovered once its volumes are proved gone", "slow")
    return len(proved) >= quorum(len(voters))


def _begin(draft: Draft, part: EtcdProposal, by: str, source: str | None) -> str:
    etcd, chosen, record = part.etcd, part.chosen, draft.record(part.etcd)
    assert chosen is not None
    for slot in draft.config.slots:
        draft.set_slot(slot, attempts=0)
    left = survivors.survivors_of(draft, etcd, part.cluster_id)
    for candidate in reversed(left):
        _seat_survivor(draft, etcd, candidate)
    by_name = chosen.kind != "snapshot" and chosen.source == source
    if by_name:
        draft.set_seat(etcd, chosen.slot or "", volume_id=chosen.source, volume_missing_since=None)
    for candidate in (*left, chosen):
        if candidate.slot and draft.slots[candidate.slot].retiring:
            # Its data may be the best that is left. It retires again once the others are whole.
            draft.set_slot(candidate.slot, retiring=False, leaving_since=None)
    revisions = [answer.revision for answer in draft.view(etcd).answers.values()]
    revisions += [snapshot.revision for snapshot in survivors.snapshots_of(draft, etcd)]
    if record.cluster_id is None:
        # How far earlier recoveries went is lost with the ledger. The clock has outrun them all.
        revisions.append(int(draft.now * 1_000_000))
    recovery = Recovery(
        token=draft.token("recovery", etcd),
        since=draft.now,
        by=by,
        origin=part.cluster_id,
        snapshot_key=chosen.source if chosen.kind == "snapshot" else None,
        volume_id=chosen.source if by_name else None,
    )
    draft.set_record(
        etcd,
        cluster_id=record.cluster_id or part.cluster_id,
        recovery=recovery,
        founding=None,
        bootstrap_token=None,
        min_revision=max((record.min_revision, *revisions)),
    )
    text = f"recover {etcd} from {chosen.source}, which may lose {part.may_lose}"
    draft.fact(text, f"asked for by {by}")
    draft.caution("; ".join((text, *part.warnings)), alert=True)
    return text


def _seat_survivor(draft: Draft, etcd: str, candidate: Candidate) -> None:
    """Record a volume that only its own tags, or its agent, vouch for."""
    slot, volume = candidate.slot or "", draft.volumes[candidate.source]
    if draft.seat(etcd, slot).ran_on == volume.id:
        draft.set_seat(etcd, slot, volume_id=volume.id, discard=False)
        return
    host = claims.attached_to(volume)
    report = draft.duty_report(host, etcd)
    member_id = report.data.member_id if report and report.data else None
    member_id = member_id or volume.own_tag(tags.MEMBER_ID)
    draft.set_seat(etcd, slot, member_id=member_id, ran_on=volume.id, volume_id=volume.id)


def plan_recovery(draft: Draft, etcd: str) -> None:
    recovery = draft.record(etcd).recovery
    if recovery is None or not draft.covers() or not _all_stopped(draft, etcd, recovery):
        return
    if cause := why_blind(draft):
        draft.wait(f"the recovery of {etcd} cannot go on: {cause}", "fast")
    elif recovery.snapshot_key:
        _from_snapshot(draft, etcd, recovery)
    else:
        _from_volume(draft, etcd, recovery)


def _all_stopped(draft: Draft, etcd: str, recovery: Recovery) -> bool:
    """A new token stops old members from joining, not from serving."""
    unconfirmed = []
    for instance_id in draft.instances:
        if not must_stop(draft, instance_id):
            continue
        report = draft.duty_report(instance_id, etcd)
        stopped = report and report.token == recovery.token and report.action == "stop"
        running = report and (report.running or report.starts_on_boot)
        if not stopped or running or isinstance(draft.view(etcd).probes.get(instance_id), Answer):
            unconfirmed.append(instance_id)
    if unconfirmed:
        names = ", ".join(unconfirmed)
        if draft.passed(recovery.since, draft.timers.alert_after):
            evidence = f"{etcd} is not restored until it is confirmed stopped, or gone, on {names}"
            fix = f"aws ec2 terminate-instances --instance-ids {' '.join(unconfirmed)}"
            draft.hold(HoldCode.NOT_STOPPED, etcd, evidence, fix)
        else:
            draft.wait(f"{names} must confirm that {etcd} is stopped", "slow")
    return not unconfirmed


def _read(draft: Draft, etcd: str, slot: str) -> Data | None:
    return ways.data_on(
        draft, etcd, draft.slots[slot].instance_id, draft.seat(etcd, slot).volume_id
    )


def _from_snapshot(draft: Draft, etcd: str, recovery: Recovery) -> None:
    taken = next(
        (s for s in survivors.snapshots_of(draft, etcd) if s.key == recovery.snapshot_key), None
    )
    for slot in draft.kept_slots:
        data = _read(draft, etcd, slot)
        usable = data and not why_foreign(draft, etcd, slot, data)
        origin = taken.cluster_id if taken else recovery.origin
        if data and usable and _restore(draft, etcd, slot, data, origin):
            return
    _await(draft, etcd, recovery, f"no slot is ready to restore {etcd} yet", "slow")


def _await(draft: Draft, etcd: str, recovery: Recovery, text: str, pace: Pace) -> None:
    draft.wait(text, pace)
    if draft.passed(recovery.since, draft.timers.start_wait):
        draft.hold(HoldCode.RESTORE_FAILED, etcd, text, draft.command("doctor"))


def _from_volume(draft: Draft, etcd: str, recovery: Recovery) -> None:
    read: list[tuple[tuple[int, int], bool, str, Data]] = []
    awaited, stranded = [], []
    for slot in draft.kept_slots:
        volume, instance = ways.resumable_volume(draft, etcd, slot), draft.bound(slot)
        if volume is None:
            continue
        if data := _read(draft, etcd, slot):
            if data.kind == "intact" and (recovery.volume_id or data.cluster_id == recovery.origin):
                read.append(
                    ((data.term, data.index), not draft.seat(etcd, slot).learner, slot, data)
                )
        elif (
            instance
            and instance.zone == volume.zone
            and not ways.is_held_too_long(draft, slot, volume)
        ):
            awaited.append(volume.id)
        else:
            stranded.append(f"{volume.id} needs an instance in {volume.zone}")
    snapshot = (
        None if recovery.volume_id else survivors.newest_snapshot(draft, etcd, recovery.origin)
    )
    if awaited:
        text = f"{', '.join(awaited)} must be read before {etcd} is restored"
        _await(draft, etcd, recovery, text, "fast")
    elif read:
        reached, _, slot, data = max(read, key=lambda each: each[:3])
        own = snapshot and snapshot.cluster_id == recovery.origin
        if snapshot and own and survivors.position(snapshot) > reached:
            draft.set_record(etcd, recovery=recovery.but(snapshot_key=snapshot.key))
            draft.fact(f"restore {etcd} from {snapshot.key}", "it is ahead of every survivor")
            draft.wait(f"no slot is ready to restore {etcd} yet", "fast")
        else:
            _restore(draft, etcd, slot, data, data.cluster_id)
    elif stranded:
        evidence = f"{etcd} cannot be restored yet: {'; '.join(stranded)}"
        draft.hold(HoldCode.WRONG_ZONE, etcd, evidence, draft.command("status"))
    else:
        evidence = f"the data that {etcd} was to be restored from is gone or damaged"
        draft.hold(HoldCode.RESTORE_FAILED, etcd, evidence, draft.command("recover"))


def _restore(draft: Draft, etcd: str, slot: str, data: Data, origin: str | None) -> bool:
    record, instance_id = draft.record(etcd), draft.slots[slot].instance_id
    recovery = record.recovery
    assert recovery and instance_id
    if not runs_allowed_version(draft, etcd, slot, instance_id):
        return False
    founding = Founding(
        kind="restore",
        token=recovery.token,
        slot=slot,
        instance_id=instance_id,
        since=draft.now,
        snapshot_key=recovery.snapshot_key,
        origin=origin,
        set_aside=ways.to_set_aside(data),
    )
    source = recovery.snapshot_key or draft.seat(etcd, slot).volume_id
    cluster_id = found(draft, etcd, founding)
    draft.set_record(etcd, min_revision=record.min_revision + _REVISION_LEAP)
    text = f"restore {etcd} from {source} in slot {slot}, as cluster {cluster_id}"
    draft.fact(text, "every old member is stopped or gone")
    return True
