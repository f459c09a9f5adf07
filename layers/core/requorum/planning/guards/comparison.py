"""When the members' data is compared, and what their hashes show."""

import math
import zlib
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from hashlib import sha256
from itertools import combinations

from requorum.model.base import EtcdId, Time, Unknown, quorum
from requorum.model.comparison import Comparison, Digest
from requorum.planning.state import State
from requorum.planning.state.roster import Roster

# A member serves no client while it hashes its whole database, so a larger one does it less often.
_BYTES_A_MINUTE = 64 << 20
_MOST_MINUTES = 32
# Longer than the sweep's period, so that one sweep falls into it.
TURN_SECONDS = 75
_HASHED_A_SECOND = 20 << 20


def _size(roster: Roster) -> int:
    return max((answer.db_size for answer in roster.answers.values()), default=0)


def patience(roster: Roster, least: float, most: float) -> float:
    """How long one shift may take for two rounds. A member that dies meanwhile uses up half."""
    return min(least + _size(roster) / _HASHED_A_SECOND, most)


def minutes_apart(roster: Roster) -> int:
    """A power of two, so that the turns stay where they are while the database grows."""
    minutes: int = 2 ** math.ceil(math.log2(max(_size(roster) / _BYTES_A_MINUTE, 1)))
    return min(minutes, _MOST_MINUTES)


def is_felt(roster: Roster) -> bool:
    """Whether a member stands still for long enough that a client, or a probe, may notice."""
    return minutes_apart(roster) > 1


def shifts(roster: Roster, revision: int) -> list[list[EtcdId]]:
    """Who hashes together. The leader goes last, so it is spared if the time runs out.

    The others' order goes by the revision, so that a slow one does not always hold up the rest.
    """

    def place(member: EtcdId) -> tuple[bool, bytes]:
        return member == roster.leader, sha256(f"{member} {revision}".encode()).digest()

    members = sorted(roster.healthy, key=place)
    return [[member] for member in members] if is_felt(roster) else [members]


def has_turn(cluster: str, roster: Roster, now: Time) -> bool:
    """By the clock alone: noting the last turn would cost a healthy sweep a write."""
    return (now + zlib.crc32(cluster.encode())) % (60 * minutes_apart(roster)) < TURN_SECONDS


def common_revision(revisions: Iterable[int]) -> int:
    """One that half the members have reached, so that a single wrong one does not set it."""
    ordered = sorted(revisions)
    return ordered[len(ordered) // 2]


def _agree(one: Digest, other: Digest) -> bool:
    return one.hash is not None and (one.hash, one.compacted) == (other.hash, other.compacted)


def _contradict(one: Digest, other: Digest) -> bool:
    if one.hash is None or other.hash is None:
        return one.hash != other.hash
    return one.compacted == other.compacted and one.hash != other.hash


def are_too_few(digests: Iterable[Digest | Unknown], voters: int) -> bool:
    """Whether they are no majority, and show no difference either."""
    known = [digest for digest in digests if isinstance(digest, Digest)]
    differ = any(_contradict(*pair) for pair in combinations(known, 2))
    return len(known) < quorum(voters) and not differ


def contradictions(comparison: Comparison) -> set[frozenset[EtcdId]]:
    pairs = combinations(comparison.known.items(), 2)
    return {frozenset((a, b)) for (a, one), (b, other) in pairs if _contradict(one, other)}


def met_a_compaction(comparison: Comparison) -> bool:
    return len({one.compacted for one in comparison.known.values() if one.hash is not None}) > 1


def is_unanimous(comparison: Comparison) -> bool:
    digests = list(comparison.known.values())
    return comparison.is_whole and all(_agree(digests[0], digest) for digest in digests)


@dataclass(frozen=True)
class Finding:
    """A member that is in none of the sets is unchecked, which says nothing either way."""

    revision: int = 0
    # A majority of the voters, with the same data.
    agreeing: frozenset[EtcdId] = frozenset()
    # Those that the majority contradicts.
    odd: frozenset[EtcdId] = frozenset()
    # Those that contradict each other, where there is no majority.
    split: frozenset[EtcdId] = frozenset()


def judge(
    comparison: Comparison, voters: Collection[EtcdId], doubted: Collection[EtcdId]
) -> Finding:
    """The `doubted` make no majority against another: a joiner may have copied a wrong database."""
    known = {member: digest for member, digest in comparison.known.items() if member in voters}
    for digest in known.values():
        same = frozenset(member for member, other in known.items() if _agree(digest, other))
        if len(same) == len(voters) or len(same.difference(doubted)) >= quorum(len(voters)):
            odd = frozenset(member for member, other in known.items() if _contradict(digest, other))
            return Finding(comparison.revision, agreeing=same, odd=odd)
    trusted = known.keys() - doubted
    pairs = (pair for pair in contradictions(comparison) if pair <= trusted)
    return Finding(comparison.revision, split=frozenset().union(*pairs))


def marked(state: State, etcd: str) -> set[EtcdId]:
    """The members whose data the ledger says is not to be trusted."""
    seats = state.record(etcd).seats.values()
    return {seat.member_id for seat in seats if seat.member_id and seat.differs}


def finding(state: State, etcd: str) -> Finding:
    """What this pass's comparison shows. Most passes have none, and find nothing."""
    record, roster, comparison = state.record(etcd), state.roster(etcd), state.view(etcd).comparison
    if len(roster.voters) == 1:
        return Finding(agreeing=frozenset(roster.healthy - marked(state, etcd)))
    if comparison is None or comparison.cluster_id != record.cluster_id:
        return Finding()
    newcomers = roster.voters.difference(record.split_voters) if record.split else set()
    return judge(comparison, roster.voters, marked(state, etcd) | newcomers)
