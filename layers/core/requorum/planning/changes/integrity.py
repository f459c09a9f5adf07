"""A member whose data differs from the others' is a hold, or is replaced."""

from requorum.model.base import Unknown
from requorum.model.holds import HoldCode
from requorum.model.plan import Hold
from requorum.planning.draft import Draft
from requorum.planning.facts.differences import names_of
from requorum.planning.guards.comparison import finding
from requorum.planning.guards.differing import Outvoted, outvoted


def plan_integrity(draft: Draft) -> None:
    for etcd in draft.etcds:
        record = draft.record(etcd)
        if record.recovery:
            continue
        for key, seat in record.seats.items():
            if seat.differs and not (seat.discard or seat.removing):
                _replace_or_hold(draft, etcd, key)
        if record.split:
            evidence = f"the members of {etcd} hold different data: {record.split}. "
            evidence += "No snapshot is taken until it is known whose is right"
            draft.hold(HoldCode.DATA_DIFFERS, etcd, evidence, "etcdctl endpoint hashkv --cluster")
        if draft.seen.stored.pause:
            _keep_holding(draft, etcd)
        _tell_of_the_unchecked(draft, etcd)


def _keep_holding(draft: Draft, etcd: str) -> None:
    """A pause keeps a finding out of the ledger, and most passes compare nothing."""
    agreeing = finding(draft, etcd).agreeing
    doubted = [] if agreeing else [etcd]
    for key, seat in draft.record(etcd).seats.items():
        if seat.member_id and seat.member_id not in agreeing:
            doubted.append(f"{etcd}/{key}")
    for subject in doubted:
        if held := draft.seen.stored.standing.held.get(Hold.key_of(HoldCode.DATA_DIFFERS, subject)):
            draft.hold(HoldCode.DATA_DIFFERS, subject, held.evidence, held.next)


def _replace_or_hold(draft: Draft, etcd: str, key: str) -> None:
    evidence = f"the data of member {key} of {etcd} differs: {draft.seat(etcd, key).differs}"
    if draft.config.upkeep.replace_differing:
        proof = outvoted(draft, etcd, key)
        if isinstance(proof, Outvoted):
            _replace(draft, proof)
            return
        evidence += f". It is not replaced unasked, as {proof.why}"
    if not draft.config.changes_members:
        evidence += ". etcd-manager owns the members: give this one a blank volume"
        advice = "etcdctl endpoint hashkv --cluster"
    else:
        advice = draft.replace_command(key, discard=True)
    draft.hold(HoldCode.DATA_DIFFERS, f"{etcd}/{key}", evidence, advice)


def _replace(draft: Draft, proof: Outvoted) -> None:
    # Where no volume outlives the instance, all of its members have to go.
    etcds = draft.etcds if draft.distribution.data_on_root_disk else [proof.etcd]
    for etcd in etcds:
        draft.set_seat(etcd, proof.slot, discard=True)
    draft.set_instance(proof.instance_id, evicted="replace")
    draft.set_record(proof.etcd, differing_replaced_at=draft.now)
    draft.fact(f"member {proof.slot} of {proof.etcd} is being replaced", proof.because)
    draft.wait(f"{proof.instance_id} is to go, with data that differs", "fast")


def _tell_of_the_unchecked(draft: Draft, etcd: str) -> None:
    if (comparison := draft.view(etcd).comparison) is None:
        return
    for member_id, digest in comparison.digests.items():
        if isinstance(digest, Unknown):
            name = names_of(draft, etcd, frozenset([member_id]))
            draft.caution(f"the data of member {name} of {etcd} is unchecked: {digest.cause}")
