"""Going back: giving a recovery up, and taking one up again whose first member came to nothing."""

from requorum.model.holds import HoldCode
from requorum.model.intents import GIVEN_UP, Failure, Former, FormerSeat, Founding, Notice, Recovery
from requorum.model.mail import Data, Duty
from requorum.planning.draft import Draft
from requorum.planning.facts.members import clear_member
from requorum.planning.guards import aborting, agreement, versions
from requorum.planning.guards.resume_or_replace import may_prepare_another, needed_volume
from requorum.planning.state import State

# Long enough for a failed alert to be sent again, and for a CLI that follows to see it.
_NOTICE_STANDS = 600
# An agent's first error may be gone at its next try.
_PATIENCE = 30


def former(state: State, etcd: str) -> Former:
    record = state.record(etcd)
    seats = {
        slot: FormerSeat(**{name: getattr(seat, name) for name in FormerSeat.model_fields})
        for slot, seat in record.seats.items()
    }
    stored = {i: state.duty(i, etcd) for i in state.instances if record.cluster_id is None}
    return Former(
        cluster_id=record.cluster_id,
        former_clusters=record.former_clusters,
        seats=seats,
        duties={i: duty for i, duty in stored.items() if duty and duty.action == "resume"},
    )


def _reseat(draft: Draft, etcd: str, slot: str, was: FormerSeat) -> None:
    # Only an instance that is gone is ever forgotten, and its absence would read as "not gone".
    holder = was.holder if was.holder in draft.instances else None
    draft.set_seat(etcd, slot, **vars(was.but(holder=holder)))


def seek_own_volumes(draft: Draft, etcd: str) -> None:
    """Undo what followed from letting the slots take any volume."""
    for slot, seat in draft.record(etcd).seats.items():
        if seat.ran_on and not seat.removing and seat.volume_id != seat.ran_on:
            _seek_own_volume(draft, etcd, slot)


def seek_needed_volumes(draft: Draft, etcd: str) -> None:
    """Undo what followed from `may_prepare_another`, where that holds no more."""
    for slot, seat in draft.record(etcd).seats.items():
        needed = None if seat.removing else needed_volume(draft, etcd, slot)
        if needed not in (None, seat.volume_id) and not may_prepare_another(draft, etcd, slot):
            _seek_own_volume(draft, etcd, slot)


def _seek_own_volume(draft: Draft, etcd: str, slot: str) -> None:
    own = draft.seat(etcd, slot).ran_on
    draft.set_seat(
        etcd, slot, volume_id=own, volume_missing_since=None, attaching=None, creating=None
    )


def give_notice(draft: Draft, etcd: str, text: str | None, *, quiet: bool = False) -> None:
    notice = Notice(text=text, at=draft.now, quiet=quiet) if text else None
    draft.set_record(etcd, setbacks=draft.record(etcd).setbacks.but(notice=notice))
    if notice:
        draft.caution(notice.text, alert=True, quiet=quiet)


def repeat_notice(draft: Draft, etcd: str) -> None:
    notice = draft.record(etcd).setbacks.notice
    if notice and draft.passed(notice.at, _NOTICE_STANDS):
        give_notice(draft, etcd, None)
    elif notice:
        draft.caution(notice.text, alert=True, quiet=notice.quiet)


def has_old_members(state: State, etcd: str, recovery: Recovery) -> bool:
    """Whether giving up would start anything."""
    if recovery.way_back is None:
        return False
    if recovery.way_back.cluster_id is None:
        return any(not state.is_gone(i) for i in recovery.way_back.duties)
    seats = state.record(etcd).seats
    return any(
        seat.member_id and not agreement.is_proved_lost(state, etcd, slot, at_once=True)
        for slot, seat in seats.items()
    )


def give_up(draft: Draft, etcd: str, recovery: Recovery) -> None:
    """Carry out `recovery.ending`. With the intent gone, every member is resumed as ever."""
    back, cause = recovery.way_back, recovery.ending
    assert back and cause
    owed = (i for i in back.duties if i in draft.instances and not draft.is_gone(i))
    if not all(_is_back(draft.duty(i, etcd), back.duties[i]) for i in owed):
        # No assignment is made for a cluster that is not pinned, so these have to come first.
        draft.set_record(etcd, recovery=recovery.but(attempt=None))
        draft.wait(f"the old members of {etcd} are being started again", "fast")
        return
    for slot, seat in draft.record(etcd).seats.items():
        was = back.seats.get(slot, FormerSeat())
        if seat.member_id not in (None, was.member_id):
            _reseat(draft, etcd, slot, was)
        elif seat.member_id:
            draft.set_seat(etcd, slot, discard=was.discard)
        if recovery.volume_id and draft.seat(etcd, slot).volume_id == recovery.volume_id:
            draft.set_seat(etcd, slot, volume_id=was.volume_id, attaching=None)
        draft.set_seat(etcd, slot, down_since=draft.now)
    seek_own_volumes(draft, etcd)
    draft.set_record(etcd, recovery=None, cluster_id=back.cluster_id, no_quorum_since=draft.now)
    if back.cluster_id is None:
        draft.set_record(etcd, seats={})
    fate = "go on as they were" if recovery.checking else "start again on their own data"
    text = f"the recovery of {etcd} {GIVEN_UP}, and its members {fate}"
    draft.fact(text, cause)
    give_notice(draft, etcd, f"{text}: {cause}", quiet=recovery.aborted)


def _is_back(duty: Duty | None, was: Duty) -> bool:
    """What goes to the bucket is decided afresh."""
    return duty is not None and duty.but(backup=was.backup) == was


def answer_aborts(draft: Draft) -> None:
    for request in draft.unanswered("abort"):
        under_way = {e: r for e in draft.config.etcd if (r := recovery_under_way(draft, e))}
        objections = {e: aborting.why_not_abort(draft, e, r) for e, r in under_way.items()}
        said = [why or f"the recovery of {etcd} is called off" for etcd, why in objections.items()]
        for etcd in under_way:
            if objections[etcd] is None:
                _abort(draft, etcd, under_way[etcd], f"{request.by} aborted it")
        answer = draft.accept if None in objections.values() else draft.refuse
        answer(request, "; ".join(said) or "no recovery is under way")


def recovery_under_way(state: State, etcd: str) -> Recovery | None:
    record = state.record(etcd)
    return record.recovery or (record.founding.recovery if record.founding else None)


def _abort(draft: Draft, etcd: str, recovery: Recovery, cause: str) -> None:
    give_notice(draft, etcd, None)
    recovery = recovery.but(ending=cause, aborted=True)
    if founding := draft.record(etcd).founding:
        _withdraw(draft, etcd, founding, recovery)
    else:
        draft.set_record(etcd, recovery=recovery)


def _withdraw(draft: Draft, etcd: str, founding: Founding, recovery: Recovery) -> None:
    """The agent may be at work on the restore, so only its word ends it."""
    called_off = founding.but(recovery=recovery, withdrawn=True, since=draft.now)
    draft.set_record(etcd, founding=called_off)


def follow_founding(draft: Draft, etcd: str) -> None:
    founding = draft.record(etcd).founding
    if founding is None or (recovery := founding.recovery) is None:
        return
    slot, data = founding.slot, aborting.data_under(draft, etcd, founding)
    host = draft.slots[slot].instance_id if slot in draft.slots else None
    # A blank volume has the old data set aside and the copy not yet moved in.
    pending = data is not None and (aborting.is_unchanged(founding, data) or data.kind == "blank")
    if not pending and agreement.is_proved_lost(draft, etcd, slot):
        reopen(draft, etcd, founding, "its first member is lost", may_have_served=True)
    elif data is None or host is None:
        _await_the_volume(draft, etcd, founding)
    elif pending and host != founding.instance_id:
        _hand_on(draft, etcd, founding, host)
    elif founding.withdrawn:
        _finish_withdrawal(draft, etcd, founding, data)
    elif aborting.is_unchanged(founding, data) and (cause := _why_stuck(draft, etcd, founding)):
        source = founding.snapshot_key or draft.seat(etcd, slot).ran_on or ""
        failure = Failure(source=source, instance_id=host, cause=cause)
        _withdraw(draft, etcd, founding, recovery.but(failures=(*recovery.failures, failure)))


def _await_the_volume(draft: Draft, etcd: str, founding: Founding) -> None:
    """Only the founder's volume shows whether the restored member ran, and took writes."""
    known, recovery = draft.instances.get(founding.instance_id), founding.recovery
    if not (known and recovery and draft.passed(known.gone_at, draft.timers.volume_wait)):
        return
    volume_id = draft.seat(etcd, founding.slot).ran_on
    cause = f"{founding.instance_id} is gone, and no instance has read its volume {volume_id}"
    if draft.config.recovery == "automatic":
        give_notice(draft, etcd, f"{etcd} is restored again, without any writes since: {cause}")
        reopen(draft, etcd, founding, cause, may_have_served=True)
    else:
        evidence = f"{cause}. Restoring {etcd} again loses any writes that it took there"
        draft.hold(HoldCode.RECOVERY_UNAGREED, etcd, evidence, draft.command("recover"))


def _why_stuck(state: State, etcd: str, founding: Founding) -> str | None:
    report = state.confirmed(founding.instance_id, etcd)
    waited = state.passed(founding.since, min(_PATIENCE, state.timers.alert_after))
    if waited and report and report.action == "restore" and report.error:
        return f"{founding.instance_id} cannot restore {etcd}: {report.error}"
    return None


def _hand_on(draft: Draft, etcd: str, founding: Founding, host: str) -> None:
    """The token belongs to the slot and its volume, so the next instance can finish the work."""
    seat = draft.seat(etcd, founding.slot)
    free = seat.holder == host or draft.is_vacated(etcd, founding.slot)
    if free and not draft.give_way_to(versions.why_not_start(draft, etcd, founding.slot, host)):
        draft.set_seat(etcd, founding.slot, holder=host, down_since=draft.now)
        draft.set_record(etcd, founding=founding.but(instance_id=host, since=draft.now))
        draft.fact(f"{host} takes over the restore of {etcd}", f"it has {seat.ran_on} now")


def _finish_withdrawal(draft: Draft, etcd: str, founding: Founding, data: Data) -> None:
    recovery, host = founding.recovery, draft.slots[founding.slot].instance_id
    assert recovery
    report = draft.confirmed(host, etcd)
    stopped = report and report.action == "stop" and report.token == founding.token
    if not aborting.is_unchanged(founding, data):
        going_on = recovery.but(ending=None, aborted=False)
        draft.set_record(etcd, founding=founding.but(withdrawn=False, recovery=going_on))
        if recovery.aborted:
            give_notice(draft, etcd, aborting.too_late(etcd))
    elif stopped:
        reopen(draft, etcd, founding, f"{host} has stopped with its data unchanged")
    else:
        draft.wait(f"{host} must confirm that it has not restored {etcd}", "fast")


def reopen(
    draft: Draft, etcd: str, founding: Founding, because: str, *, may_have_served: bool = False
) -> None:
    """Go back to where every old member is to be stopped, and no source is chosen."""
    recovery, replaced, record = founding.recovery, founding.replaced, draft.record(etcd)
    assert recovery and replaced
    clear_member(draft, etcd, founding.slot)
    for slot, was in replaced.seats.items():
        if was.member_id:
            _reseat(draft, etcd, slot, was.but(volume_id=draft.seat(etcd, slot).volume_id))
    formers = replaced.former_clusters
    recovery = recovery.but(
        token=draft.token("recovery", etcd), since=draft.now, attempt=None, snapshot_key=None
    )
    if may_have_served:
        # The old members must not serve again after what another cluster has acknowledged.
        if recovery.aborted:
            give_notice(draft, etcd, aborting.too_late(etcd))
        recovery = recovery.but(way_back=None, ending=None, aborted=False)
        formers = tuple(filter(None, (*record.former_clusters, record.cluster_id)))
    draft.set_record(
        etcd,
        cluster_id=replaced.cluster_id,
        former_clusters=formers,
        founding=None,
        recovery=recovery,
    )
    if not recovery.volume_id:
        seek_own_volumes(draft, etcd)
    draft.fact(f"the restore of {etcd} on {founding.instance_id} is called off", because)
