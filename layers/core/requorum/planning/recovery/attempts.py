"""Finding an instance that can make the restored copy, and learning how that went."""

from requorum.model import changes, releases, rescues
from requorum.model.intents import Attempt, Failure, Recovery
from requorum.model.points import Point
from requorum.model.snapshots import Candidate, Verification
from requorum.model.values import minor_version
from requorum.planning.draft import Draft
from requorum.planning.guards import stopping
from requorum.planning.guards.resume_or_replace import needed_volume, why_foreign
from requorum.planning.guards.versions import why_not_allowed, why_not_run
from requorum.planning.recovery import sources
from requorum.planning.state import State
from requorum.planning.state.space import grow_command, space_of

_MOST_DAMAGED = 50


def stands(state: State, etcd: str, attempt: Attempt) -> bool:
    """Its instance still has the slot and the volume."""
    record = state.slots.get(attempt.slot)
    if record is None or record.instance_id != attempt.instance_id or record.leaving_since:
        return False
    return state.seat(etcd, attempt.slot).volume_id == attempt.volume_id and not record.retiring


def failure_on(recovery: Recovery, source: str, instance_id: str | None) -> str | None:
    causes = (
        f.cause for f in recovery.failures if (f.source, f.instance_id) == (source, instance_id)
    )
    return next(causes, None)


def review(state: State, etcd: str, recovery: Recovery) -> Recovery:
    """The recovery with what its attempt has shown so far."""
    if (attempt := recovery.attempt) is None:
        return recovery
    if not stands(state, etcd, attempt):
        return recovery.but(attempt=None)
    trial, read = stopping.trial_of(state, etcd, attempt), state.view(etcd).verification
    damage = trial.cause if trial and trial.state == "damaged" else None
    if isinstance(read, Verification) and read.key == attempt.source:
        attempt, damage = attempt.but(verified=read.damage is None), read.damage
    if damage is not None:
        found = Failure(source=attempt.source, cause=f"{attempt.source} is damaged: {damage}")
        objects = trial.damaged if trial else ()
        parts = (found.but(source=key) for key in objects if key != attempt.source)
        return recovery.but(attempt=None, failures=(*recovery.failures, *parts, found))
    own = (attempt.source, attempt.instance_id)
    others = tuple(f for f in recovery.failures if (f.source, f.instance_id) != own)
    if stopping.why_unproved(state, etcd, attempt) is None:
        # The agent tries again by itself, and the cause may have been mended.
        return recovery.but(attempt=attempt, failures=others)
    cause = failure_on(recovery, *own) or _why_failed(state, etcd, recovery, attempt)
    failed = (Failure(source=own[0], instance_id=own[1], cause=cause),) if cause else ()
    return recovery.but(attempt=attempt, failures=others + failed)


def _why_failed(state: State, etcd: str, recovery: Recovery, attempt: Attempt) -> str | None:
    trial, timers = stopping.trial_of(state, etcd, attempt), state.timers
    head = f"{attempt.instance_id} cannot restore {attempt.source}"
    if trial and trial.state == "failed":
        return f"{head}: {trial.cause}"
    unheard = trial is None and stopping.can_try(state, attempt.instance_id)
    if unheard and attempt.from_snapshot and state.passed(attempt.since, timers.alert_after):
        return f"{head}: its agent does not answer"
    if recovery.was_serving and state.passed(attempt.since, timers.start_wait):
        return f"{head} within timers.start_wait: {stopping.why_unproved(state, etcd, attempt)}"
    return None


def remember_damage(draft: Draft, etcd: str, recovery: Recovery) -> None:
    setbacks = draft.record(etcd).setbacks
    found = [f for f in recovery.failures if f.instance_id is None]
    news = [
        f
        for f in found
        if f.source not in setbacks.damaged
        and (sources.snapshot_named(draft, etcd, f.source) or changes.described(f.source))
    ]
    for failure in news:
        draft.fact(f"pass over {failure.source} from now on", failure.cause)
    damaged = (*setbacks.damaged, *(failure.source for failure in news))
    draft.set_record(etcd, setbacks=setbacks.but(damaged=damaged[-_MOST_DAMAGED:]))


def hosts_for(state: State, etcd: str, source: Candidate) -> list[str]:
    """The slots whose volumes have been read and may take the copy, the most suitable first."""
    if source.slot is not None:
        return [source.slot]
    roster = state.roster(etcd)

    def is_open(slot: str) -> bool:
        record, data = state.slots[slot], sources.read_in(state, etcd, slot)
        duty = state.duty(record.instance_id, etcd)
        if data is None or duty is None or duty.action not in ("inspect", "resume", "stop"):
            return False
        # It is about to give up a volume that was only prepared for joining.
        if needed_volume(state, etcd, slot) not in (None, state.seat(etcd, slot).volume_id):
            return False
        leaving = record.leaving_since or state.is_departing(record.instance_id)
        return not leaving and not why_foreign(state, etcd, slot, data)

    def drawbacks(slot: str) -> tuple[bool, ...]:
        instance_id, member_id = (
            state.slots[slot].instance_id or "",
            state.seat(etcd, slot).member_id,
        )
        silent = instance_id in state.holders and instance_id not in roster.answers
        # The copy competes for the disk, and a slow leader slows every write.
        leads = member_id is not None and member_id == roster.leader
        # Halfway through an upgrade, no older etcd could join a cluster that a newer has founded.
        report = state.mailbox(instance_id).report
        ahead = releases.is_later(
            report.etcd_version if report else None, state.record(etcd).version
        )
        return silent, not stopping.can_try(state, instance_id), ahead, leads

    return sorted(filter(is_open, state.kept_slots), key=drawbacks)


def why_unfit(
    state: State, etcd: str, recovery: Recovery, source: Candidate, slot: str
) -> str | None:
    """What is known, before anything is tried, to keep the slot's instance from restoring it."""
    instance_id = state.slots[slot].instance_id or ""
    if cause := failure_on(recovery, source.source, instance_id):
        return cause
    if cause := why_not_allowed(state, etcd, instance_id):
        return cause
    if cause := why_not_run(state, etcd, instance_id, source.source):
        return cause
    report = state.mailbox(instance_id).report
    snapshot = sources.snapshot_named(state, etcd, source.source)
    has = report.etcd_version if report else None
    needs_replay = Point.named(source.source) or rescues.is_rescued(source.source)
    if needs_replay and report and changes.FEATURE not in report.features:
        return (
            f"the agent on {instance_id} is too old to replay changes; upgrade it, or name a "
            "snapshot with --from"
        )
    if snapshot and (minor_version(snapshot.version) or ()) > (minor_version(has or "") or ()):
        return f"{source.source} is of etcd {snapshot.version}, and {instance_id} has only {has}"
    if (space := space_of(state, etcd, slot)) is None:
        return None
    if problem := space.room.why_too_small(snapshot.size if snapshot else space.room.data):
        advice = grow_command(state, space)
        return f"{instance_id} cannot restore {source.source}: {problem}; first run {advice}"
    return None


def new_attempt(state: State, etcd: str, source: str, slot: str) -> Attempt:
    instance_id, volume_id = state.slots[slot].instance_id, state.seat(etcd, slot).volume_id
    assert instance_id and volume_id
    snapshot = sources.snapshot_named(state, etcd, source)
    return Attempt(
        token=state.token("attempt", etcd),
        since=state.now,
        source=source,
        from_snapshot=snapshot is not None,
        slot=slot,
        instance_id=instance_id,
        volume_id=volume_id,
        size=snapshot.size if snapshot else 0,
    )
