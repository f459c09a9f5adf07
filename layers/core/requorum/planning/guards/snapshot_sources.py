"""Which member a snapshot is taken from."""

from requorum.model.base import EtcdId, Unknown
from requorum.model.observation import NoAnswer
from requorum.planning.guards.comparison import finding, marked, met_a_compaction
from requorum.planning.state import State
from requorum.planning.state.threats import threat_to


def sources(state: State, etcd: str) -> list[EtcdId]:
    """The healthy voters, best first.

    A member without quorum is never one. It may lack acknowledged writes, and its snapshot would
    still be the newest, which recovery picks and retention keeps.
    """
    roster = state.roster(etcd)
    corrupt = {alarm.member_id for alarm in roster.alarms if alarm.kind == "CORRUPT"}
    if "0" in corrupt:
        # Some versions of etcd do not say which member differs.
        return []
    found = finding(state, etcd)
    if _is_split(state, etcd):
        return []
    odd = (marked(state, etcd) - found.agreeing) | found.odd

    def cost(member_id: EtcdId) -> tuple[bool, bool, bool, str]:
        host = roster.host_of(member_id) or ""
        going = bool(threat_to(state, host)) or state.is_departing(host)
        return member_id not in found.agreeing, going, member_id == roster.leader, member_id

    return sorted(roster.healthy - corrupt - odd, key=cost)


def _is_split(state: State, etcd: str) -> bool:
    found = finding(state, etcd)
    return bool(found.split or (state.record(etcd).split and not found.agreeing))


def why_unchecked(state: State, etcd: str) -> str:
    """What kept the members from being compared."""
    roster, comparison = state.roster(etcd), state.view(etcd).comparison
    if comparison is None:
        return "no other voter is healthy"
    causes = [
        f"{roster.host_of(member_id)}: {digest.cause}"
        for member_id, digest in comparison.digests.items()
        if isinstance(digest, Unknown)
    ]
    if met_a_compaction(comparison):
        causes.append("the members are at different compactions")
    return "; ".join(causes) or "too few of the members that agree are trusted"


def why_no_source(state: State, etcd: str) -> str:
    ledger, roster = state.seen.stored.ledger, state.roster(etcd)
    if isinstance(ledger, Unknown):
        return f"the ledger, which pins the cluster ID, is unreadable: {ledger.cause}"
    if roster.cluster_id is None:
        return "it has not been adopted or bootstrapped"
    if any(alarm.kind == "CORRUPT" for alarm in roster.alarms):
        return "a CORRUPT alarm leaves no member to trust"
    if _is_split(state, etcd):
        return "the members' data differs, and no majority shows whose is right"
    states = [
        f"the data of {roster.host_of(m)} differs" for m in marked(state, etcd) & roster.healthy
    ]
    states += [f"{host} has no quorum" for host, each in roster.answers.items() if not each.serves]
    states += [f"{host} is of cluster {each.cluster_id}" for host, each in roster.foreign.items()]
    probes = state.view(etcd).probes.items()
    states += [f"{host}: {probe.detail}" for host, probe in probes if isinstance(probe, NoAnswer)]
    return f"no healthy voter of cluster {roster.cluster_id} ({'; '.join(states) or 'none runs'})"
