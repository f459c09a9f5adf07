"""When a run has the members' data compared."""

from collections import defaultdict
from collections.abc import Iterable

from requorum.model.base import Time
from requorum.model.holds import HoldCode
from requorum.model.ledger import Seat
from requorum.model.observation import Answer, Observation
from requorum.planning.guards.comparison import TURN_SECONDS, has_turn, is_felt
from requorum.workflows.observe import roster_of

_BETWEEN_COMPARISONS = 30
# A member that is still down so long after a comparison began is not taken to be hashing.
_LONGEST_HASH = 600


class ComparisonTurns:
    """Its sets hold the names of etcd clusters."""

    def __init__(self) -> None:
        self._compared_at: dict[str, Time] = {}
        # Those that had a member down, and the requests that have had their comparison.
        self._shaken: set[str] = set()
        self._heard: dict[str, set[str]] = defaultdict(set)
        # Those that have a member joining, and of these the ones whose voters have been compared.
        self._growing: set[str] = set()
        self._vouched_for: set[str] = set()
        # Those in which a member that seems down may only be hashing for this run.
        self._stalled: set[str] = set()
        # A run that ended before this would leave the next one such a member, but not the reason.
        self.stalled_until: Time = 0

    def see(self, seen: Observation, *, while_hashing: bool) -> None:
        growing = _with_a_joiner(seen)
        growing |= {etcd for etcd in seen.etcd if roster_of(seen, etcd).learners}
        self._shaken |= self._growing - growing
        if _resumes_with_a_difference(seen):
            self._shaken |= seen.etcd.keys()
        self._growing, self._vouched_for = growing, self._vouched_for & growing
        for etcd, record in seen.stored.ledger_or_empty.etcd.items():
            down = [seat for seat in record.seats.values() if _is_down(seat)]
            # Or each comparison would be the reason for the next.
            if not all(self._may_be_hashing(seen, etcd, seat) for seat in down):
                self._shaken.add(etcd)
            is_well = etcd in seen.etcd and roster_of(seen, etcd).all_healthy and not down
            if is_well and not while_hashing:
                self._stalled.discard(etcd)

    def _may_be_hashing(self, seen: Observation, etcd: str, seat: Seat) -> bool:
        if etcd not in self._stalled & seen.etcd.keys() or not _is_down(seat):
            return False
        probe = seen.etcd[etcd].probes.get(seat.holder or "")
        listens = isinstance(probe, Answer) or (probe is not None and probe.kind == "timeout")
        return listens and (seat.down_since or 0) >= self._compared_at[etcd]

    def take(self, cluster: str, seen: Observation, etcds: Iterable[str], now: Time) -> list[str]:
        """Those that are to be compared now."""
        due = [etcd for etcd in etcds if self._is_due(cluster, seen, etcd, now)]
        self._compared_at |= dict.fromkeys(due, now)
        self._shaken -= {etcd for etcd in due if roster_of(seen, etcd).all_healthy}
        for etcd in due:
            self._heard[etcd] |= _looks_asked_for(seen)
        self._stalled |= {etcd for etcd in due if is_felt(roster_of(seen, etcd))}
        return due

    def note_outcomes(self, seen: Observation) -> None:
        """`seen` has the ledger as a plan left it, which may be the first to have a member down."""
        self.stalled_until = 0
        for etcd, record in seen.stored.ledger_or_empty.etcd.items():
            if any(self._may_be_hashing(seen, etcd, seat) for seat in record.seats.values()):
                self.stalled_until = self._compared_at[etcd] + _LONGEST_HASH
        for etcd, view in seen.etcd.items():
            if view.comparison and view.comparison.is_whole:
                self._vouched_for |= {etcd} & self._growing

    def _is_due(self, cluster: str, seen: Observation, etcd: str, now: Time) -> bool:
        roster, since = roster_of(seen, etcd), now - self._compared_at.get(etcd, 0)
        is_asked_for = _looks_asked_for(seen) - self._heard[etcd]
        # A database changes behind etcd's back mostly while its member is down.
        if (etcd in self._shaken and roster.all_healthy) or is_asked_for:
            return True
        if since < _BETWEEN_COMPARISONS:
            return False
        # A joiner could copy a wrong database, and then outvote the right one. Once is enough,
        # as hashing slows the voter that sends it.
        if etcd in self._growing - self._vouched_for:
            return True
        return has_turn(cluster, roster, now) and not (is_felt(roster) and since < TURN_SECONDS)


def _is_joining(seat: Seat) -> bool:
    return seat.joining or seat.learner


def _is_down(seat: Seat) -> bool:
    return bool(seat.member_id and seat.down_since) and not _is_joining(seat)


def _with_a_joiner(seen: Observation) -> set[str]:
    return {
        etcd
        for etcd, record in seen.stored.ledger_or_empty.etcd.items()
        if any(seat.member_id and _is_joining(seat) for seat in record.seats.values())
    }


def _resumes_with_a_difference(seen: Observation) -> bool:
    """A pause keeps a finding out of the ledger, and `resume` clears its hold."""
    held = HoldCode.DATA_DIFFERS in seen.stored.standing.holds.values()
    asked = any(request.action == "resume" for request in seen.stored.requests)
    return held and asked and not seen.stored.pause


def _looks_asked_for(seen: Observation) -> set[str]:
    return {request.id for request in seen.stored.requests if request.action == "repair"}
