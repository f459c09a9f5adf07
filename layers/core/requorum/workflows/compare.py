"""Asking every healthy voter for its hash at one revision."""

from functools import partial
from math import inf

from requorum.model.base import EtcdId, Time, Unknown
from requorum.model.comparison import Comparison, Digest
from requorum.model.config import EtcdConfig
from requorum.model.observation import Answer
from requorum.planning.guards.comparison import (
    are_too_few,
    common_revision,
    contradictions,
    is_unanimous,
    met_a_compaction,
    shifts,
)
from requorum.planning.state.roster import Roster
from requorum.ports import Ports, or_unknown

_ROUNDS = 3
_PAUSE_SECONDS = 0.3
_PROBE_SECONDS = 1
# A call may give up a little before its time is over.
_NEARLY = 0.95
_UNASKED = Unknown(cause="another member's hash took too long")


def compare(
    ports: Ports, spec: EtcdConfig, roster: Roster, seconds: float, in_all: float = inf
) -> Comparison | None:
    """Within about `seconds` for each shift, and None without two voters to compare. Never raises.

    A difference is reported only if a second round shows it: one may have met a compaction.
    """
    answers = [answer for answer in roster.answers.values() if answer.member_id in roster.healthy]
    if len(answers) < 2 or roster.cluster_id is None:
        return None
    revision = common_revision(answer.revision for answer in answers)
    # Half of the time is kept for the round that has to confirm a difference.
    runtime, half = ports.runtime, min(seconds * len(shifts(roster, revision)), in_all) / 2
    until = runtime.now() + 2 * half
    before: set[frozenset[EtcdId]] = set()
    for rounds_left in reversed(range(_ROUNDS)):
        ends = min(runtime.now() + half, until)
        digests, timed_out = one_round(
            ports, spec, roster, revision, seconds / 2, ends, spare=until - ends
        )
        comparison = Comparison(cluster_id=roster.cluster_id, revision=revision, digests=digests)
        found = contradictions(comparison)
        if is_unanimous(comparison) or (found and found == before):
            return comparison
        if not rounds_left or runtime.now() + _PAUSE_SECONDS >= until:
            break
        # A member that timed out is still hashing, and asking again would only add to its load.
        if not found and (timed_out or runtime.now() >= until - half):
            break
        # It shows only some of the differences, which the next round would not repeat.
        before = before if before and met_a_compaction(comparison) else found
        runtime.sleep(_PAUSE_SECONDS)
        revision = _present_revision(ports, spec, roster, until) or revision
    unconfirmed = Unknown(cause="a difference was seen once, and not confirmed")
    if found:
        return comparison.but(digests=dict.fromkeys(digests, unconfirmed))
    if before and timed_out:
        return comparison.but(digests=dict.fromkeys(digests, unconfirmed) | comparison.known)
    return comparison


def one_round(
    ports: Ports,
    spec: EtcdConfig,
    roster: Roster,
    revision: int,
    seconds: float,
    until: Time,
    spare: float = 0,
) -> tuple[dict[EtcdId, Digest | Unknown], bool]:
    """With whether time has run out. A member that times out goes on hashing, so no other is asked.

    The round may last `spare` seconds longer while its answers are too few to show anything.
    """
    digests: dict[EtcdId, Digest | Unknown] = dict.fromkeys(sorted(roster.healthy), _UNASKED)
    for shift in shifts(roster, revision):
        began = ports.runtime.now()
        more = spare if are_too_few(digests.values(), len(roster.voters)) else 0
        if (timeout := min(seconds, until + more - began)) <= 0:
            return digests, True
        ask = partial(_digest, ports, spec, roster, revision=revision, timeout=timeout)
        asked = {member: ports.runtime.start(partial(ask, member)) for member in shift}
        digests |= {member: each.result() for member, each in asked.items()}
        if ports.runtime.now() - began >= _NEARLY * timeout:
            return digests, True
    return digests, False


def _present_revision(ports: Ports, spec: EtcdConfig, roster: Roster, until: Time) -> int | None:
    """The last one may have been compacted since."""
    timeout = min(_PROBE_SECONDS, until - ports.runtime.now())
    asked = [
        ports.runtime.start(partial(ports.etcd.probe, spec, roster.target_of(member), timeout))
        for member in sorted(roster.healthy)
    ]
    answers = [one for each in asked if isinstance(one := each.result(), Answer) and one.serves]
    revisions = [answer.revision for answer in answers if answer.cluster_id == roster.cluster_id]
    return common_revision(revisions) if revisions else None


def _digest(
    ports: Ports, spec: EtcdConfig, roster: Roster, member_id: EtcdId, revision: int, timeout: float
) -> Digest | Unknown:
    member = roster.answer_of(member_id)
    assert member is not None
    target = roster.target_of(member_id)
    return or_unknown(partial(ports.etcd.digest, spec, target, member, revision, timeout))
