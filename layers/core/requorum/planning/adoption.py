"""Pinning a cluster that is already running, when the ledger has no record of it."""

from requorum.model.base import EtcdId, Unknown, quorum
from requorum.model.holds import HoldCode
from requorum.model.observation import Answer
from requorum.planning.draft import Draft


def adopt(draft: Draft) -> None:
    """Only the cluster is pinned here. Its members are then matched to seats as on any pass."""
    seen = draft.seen
    if any(isinstance(read, Unknown) for read in (seen.groups, seen.volumes, seen.mail)):
        return
    for etcd in draft.config.etcd:
        record = draft.record(etcd)
        if record.cluster_id is None and record.recovery is None:
            _adopt(draft, etcd)


def _adopt(draft: Draft, etcd: str) -> None:
    agreeing: dict[tuple[EtcdId, frozenset[EtcdId]], set[EtcdId]] = {}
    for probe in draft.view(etcd).probes.values():
        if isinstance(probe, Answer) and probe.members:
            voters = frozenset(member.id for member in probe.members if not member.is_learner)
            agreeing.setdefault((probe.cluster_id, voters), set()).add(probe.member_id)
    serving = sorted({cluster_id for cluster_id, _ in agreeing})
    if len(serving) > 1:
        evidence = f"the instances serve several clusters as {etcd}: {', '.join(serving)}"
        draft.hold(HoldCode.FOREIGN_CLUSTER, etcd, evidence, draft.command("status"))
        return
    for (cluster_id, voters), witnesses in agreeing.items():
        if len(witnesses & voters) >= quorum(len(voters)):
            draft.set_record(etcd, cluster_id=cluster_id, bootstrap_token=None)
            because = f"{len(witnesses)} of its {len(voters)} voters agree on its members"
            draft.fact(f"adopt etcd cluster {etcd} ({cluster_id})", because)
            return


def hold_the_unadopted(draft: Draft) -> None:
    if draft.blind_since is not None:
        return
    for etcd in draft.config.etcd:
        if etcd in draft.etcds:
            continue
        probes = draft.view(etcd).probes
        answered = sum(isinstance(probe, Answer) for probe in probes.values())
        faults = {p.kind: p.detail for p in probes.values() if not isinstance(p, Answer)}
        if detail := faults.get("secret") or faults.get("auth") or faults.get("tls"):
            evidence = f"{etcd} cannot be adopted: {detail}"
            draft.hold(HoldCode.ETCD_CREDENTIALS, etcd, evidence, draft.command("doctor"))
            continue
        evidence = (
            f"there is no record of etcd cluster {etcd}, and no quorum to adopt it from: "
            f"{answered} of {len(probes)} instances answer"
        )
        # Missing state never leads to a bootstrap, not even by suggestion where there is data.
        has_past = answered or draft.volumes or draft.view(etcd).snapshots != ()
        new = draft.config.mode == "managed" and not has_past
        advice = (
            "bootstrap" if new else "doctor" if "timeout" in faults and not answered else "recover"
        )
        draft.hold(HoldCode.NOT_ADOPTED, etcd, evidence, draft.command(advice))
