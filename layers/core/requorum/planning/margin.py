"""Whether a slot's member matters now, and whether the cluster can spare it."""

from requorum.model.base import quorum
from requorum.model.observation import NoAnswer
from requorum.planning.draft import Draft

# One missed probe does not show that a member has stopped serving.
_DOWN_FOR_SURE = 10


def may_be_serving(draft: Draft, slot: str) -> bool:
    instance_id = draft.slots[slot].instance_id
    if instance_id and any(draft.may_listen(etcd, instance_id) for etcd in unadopted(draft)):
        return True
    return any(_may_be_serving(draft, etcd, slot) for etcd in draft.etcds)


def unadopted(draft: Draft) -> list[str]:
    """The etcd clusters that may be running, and of whose quorum nothing is known."""
    return [
        etcd
        for etcd in draft.config.etcd
        if etcd not in draft.etcds and any(draft.may_listen(etcd, i) for i in draft.instances)
    ]


def _may_be_serving(draft: Draft, etcd: str, slot: str) -> bool:
    seat, roster, instance_id = (
        draft.seat(etcd, slot),
        draft.roster(etcd),
        draft.slots[slot].instance_id,
    )
    if (
        not seat.member_id
        or seat.learner
        or seat.holder != instance_id
        or draft.is_gone(instance_id)
    ):
        return False
    if roster.answer_of(seat.member_id):
        return True
    if draft.instance(instance_id) and not draft.is_running(instance_id):
        return False
    if not draft.passed(seat.down_since, _DOWN_FOR_SURE):
        return True
    probe = draft.view(etcd).probes.get(instance_id or "")
    if isinstance(probe, NoAnswer) and probe.kind == "refused":
        return False
    # It may be the function that is cut off, or locked out.
    blind = not roster.answers or (isinstance(probe, NoAnswer) and probe.kind in ("tls", "auth"))
    return blind or (roster.has_quorum and len(roster.healthy) < quorum(len(roster.voters)))


def why_needed(draft: Draft, slot: str) -> str | None:
    """Why the slot's members cannot be stopped on purpose now. Any other weakness is a reason."""
    if unknown := unadopted(draft):
        return f"{unknown[0]} is not adopted"
    for other, record in draft.slots.items():
        if other == slot:
            continue
        if record.retiring and not draft.has_member(other):
            continue
        if record.retiring or _is_short(draft, other):
            return f"slot {other} is short"
        if record.leaving_since or is_let_go(draft, record.instance_id):
            return f"slot {other} is being replaced"
    for etcd in draft.etcds:
        roster = draft.roster(etcd)
        if draft.record(etcd).recovery or draft.record(etcd).founding:
            return f"{etcd} is being restored"
        if roster.voters - roster.healthy - {draft.seat(etcd, slot).member_id}:
            return f"a voter of {etcd} is down"
        # Its data goes with the instance, so a quorum that is lost here does not come back.
        for_good = draft.config.mode == "remove-only"
        if for_good and not roster.keeps_quorum_without(draft.seat(etcd, slot).member_id):
            return f"{etcd} would lose quorum without it"
    return None


def _is_short(draft: Draft, slot: str) -> bool:
    """A slot that the cluster file has dropped gets no new member, so none is waited for."""
    if draft.config.mode == "managed" and slot not in draft.config.slots:
        seated = (etcd for etcd in draft.etcds if draft.seat(etcd, slot).member_id)
        return not all(draft.is_healthy(etcd, slot) for etcd in seated)
    return not draft.is_whole(slot)


def is_let_go(draft: Draft, instance_id: str | None) -> bool:
    """Its end is decided, and no hook of ours holds it back."""
    return draft.is_departing(instance_id) and not is_hooked(draft, instance_id)


def is_hooked(draft: Draft, instance_id: str | None) -> bool:
    """It waits on our terminate hook, on its way to termination or back to the warm pool."""
    if draft.lifecycle(instance_id) not in ("Terminating:Wait", "Warmed:Pending:Wait"):
        return False
    known = draft.instances.get(instance_id or "")
    limits = draft.groups[known.group].hook_limits if known and known.group in draft.groups else {}
    return limits is None or draft.config.hooks.terminate in limits
