"""A recovery gives up no write that could be kept, and none that was not agreed.

With nobody to ask, it begins only on proof that no resume can bring quorum back.
"""

from itertools import combinations

from requorum.model.base import Unknown, quorum
from requorum.model.intents import Agreed
from requorum.model.points import base_of
from requorum.model.snapshots import Candidate, EtcdProposal, Snapshot
from requorum.planning.guards.pinning import why_out_of_reach
from requorum.planning.guards.resume_or_replace import may_prepare_another, why_unusable
from requorum.planning.state import State, backups, claims

# Before writes are given up unattended, EC2 has to deny a volume on every read for this long.
_PROVED_MISSING = 30


def is_volume_proved_gone(state: State, etcd: str, slot: str, *, at_once: bool = False) -> bool:
    """The one that the member ran on. `at_once` asks whether only time is lacking."""
    seat = state.seat(etcd, slot)
    if seat.ran_on is None or not state.sees_volumes:
        return False
    if volume := state.volumes.get(seat.ran_on):
        return volume.is_destroyed
    # A seat drops a volume that it will not need again, and then nothing times its absence.
    timed = seat.volume_id == seat.ran_on or may_prepare_another(state, etcd, slot)
    since = seat.volume_missing_since if timed else state.record(etcd).no_quorum_since
    return at_once or state.passed(since, min(_PROVED_MISSING, state.timers.forget_after))


def is_proved_lost(state: State, etcd: str, slot: str, *, at_once: bool = False) -> bool:
    """Its data is gone or damaged. That it is to be discarded or removed is no such proof."""
    seat = state.seat(etcd, slot)
    if seat.untraced or slot not in state.slots:
        return False
    vacated = state.is_vacated(etcd, slot)
    reader = state.slots[slot].instance_id if vacated else seat.holder
    unusable = why_unusable(state, etcd, slot, reader) is not None
    if data := state.data_on(etcd, reader, seat.ran_on):
        return unusable and data.kind != "foreign"
    return (vacated or unusable) and is_volume_proved_gone(state, etcd, slot, at_once=at_once)


def is_beyond_resuming(state: State, etcd: str, *, at_once: bool = False) -> bool:
    """A removal or a promotion may have gone through unseen, so this must hold either way."""
    if state.roster(etcd).has_quorum:
        return False
    seats = {slot: seat for slot, seat in state.record(etcd).seats.items() if seat.member_id}
    certain = [slot for slot, seat in seats.items() if not (seat.learner or seat.removing)]
    doubtful = [slot for slot in seats if slot not in certain and _may_vote(state, etcd, slot)]
    left = {slot for slot in seats if not is_proved_lost(state, etcd, slot, at_once=at_once)}
    # A member whose removal is intended is never resumed.
    left -= {s for s in seats if seats[s].removing and state.is_vacated(etcd, s)}
    possible = (
        {*certain, *more} for n in range(len(doubtful) + 1) for more in combinations(doubtful, n)
    )
    return bool(certain) and all(len(left & voters) < quorum(len(voters)) for voters in possible)


def _may_vote(state: State, etcd: str, slot: str) -> bool:
    seat = state.seat(etcd, slot)
    if not seat.learner:
        return True
    # A promotion that it had not heard of would have reached it by now.
    answer = state.roster(etcd).answer_of(seat.member_id)
    lasting = state.passed(state.record(etcd).no_quorum_since, state.timers.alert_after)
    return not seat.joining and not (answer and answer.is_learner and lasting)


def position(candidate: Candidate | Snapshot) -> tuple[int, int]:
    if isinstance(candidate, Snapshot):
        return candidate.raft_term, candidate.raft_index
    return candidate.term or 0, candidate.index or 0


def why_unsound(state: State, etcd: str, candidate: Candidate) -> str | None:
    """Why it is restored from only if an operator names it."""
    seat = state.seat(etcd, candidate.slot or "")
    if {candidate.source, base_of(candidate.source)} & backups.known_damage(state, etcd):
        return "a recovery found it damaged"
    return seat.differs if seat.ran_on == candidate.source else None


def unrecognised(state: State, etcd: str) -> list[str]:
    """Volumes that members ran on, where the agent finds something else. The data may be there."""
    found = []
    for seat in state.record(etcd).seats.values():
        volume = state.volumes.get(seat.ran_on or "")
        if volume is None or seat.discard or seat.removing:
            continue
        report = state.duty_report(claims.attached_to(volume), etcd)
        data = report.data if report and report.volume_id == volume.id else None
        if data and data.kind == "foreign":
            found.append(volume.id)
    return found


def is_within(agreed: Agreed, source: Candidate) -> bool:
    """Whether restoring from it loses no more than was stated."""
    if source.source == agreed.source:
        return True
    if agreed.reach is None or source.cluster_id != agreed.cluster_id:
        return False
    return position(source) >= agreed.reach


def why_blind(state: State) -> str | None:
    seen = state.seen
    snapshots = (state.view(etcd).snapshots for etcd in state.config.etcd)
    for read in (seen.groups, seen.volumes, seen.mail, *snapshots):
        if read is None or isinstance(read, Unknown):
            return read.cause if read else "the snapshots have not been listed"
    return None


def why_no_proposal(state: State) -> str | None:
    if cause := why_blind(state):
        return f"not every candidate is known: {cause}"
    return next(filter(None, (why_out_of_reach(state, etcd) for etcd in state.config.etcd)), None)


def why_not_restore(state: State, parts: list[EtcdProposal]) -> str | None:
    if not parts:
        return "every etcd cluster has quorum; to roll back, name a snapshot with --from"
    for part in parts:
        founding = state.record(part.etcd).founding
        report = state.confirmed(founding.instance_id, part.etcd) if founding else None
        if founding and not state.is_gone(founding.instance_id) and not (report and report.error):
            return f"{part.etcd} is being started on {founding.instance_id}"
        leaving = [s for s, seat in state.record(part.etcd).seats.items() if seat.removing]
        if leaving and state.roster(part.etcd).has_quorum:
            # It could not be started again if the recovery were given up.
            return f"member {leaving[0]} of {part.etcd} is being removed; ask again once it is out"
        if part.chosen is None:
            return f"nothing is known to be {part.etcd}'s current data; name a source with --from"
    return None
