"""Letting a slot's instance go on purpose: one at a time, and cleanly."""

from requorum.model.base import Unknown
from requorum.model.holds import HoldCode
from requorum.model.steps import MarkUnhealthy, TakeSnapshot, TerminateInstance
from requorum.planning import claims, margin
from requorum.planning.attachments import is_released, take_back
from requorum.planning.dns import is_in_api_record
from requorum.planning.draft import Draft
from requorum.planning.hooks import heartbeat, hold_limit, release
from requorum.planning.leadership import leads
from requorum.planning.versions import is_awaiting_snapshot


def plan_departures(draft: Draft) -> None:
    if isinstance(draft.seen.groups, Unknown):
        return
    hooked = []
    for slot in draft.kept_slots:
        instance_id = draft.slots[slot].instance_id
        if instance_id and margin.is_hooked(draft, instance_id):
            since = draft.since(draft.instances[instance_id].hooked_at, True)
            draft.set_instance(instance_id, hooked_at=since)
            hooked.append((since, leads(draft, instance_id), slot, instance_id))
        elif instance_id and draft.instances[instance_id].evicted:
            _evict(draft, slot, instance_id)
        elif instance_id and draft.lifecycle(instance_id).endswith(("Warmed:Stopped", ":Running")):
            _give_up_slot(draft, slot, instance_id)
    for _, _, slot, instance_id in sorted(hooked):
        _plan_terminate_hook(draft, slot, instance_id)


def _plan_terminate_hook(draft: Draft, slot: str, instance_id: str) -> None:
    record, hook = draft.slots[slot], draft.config.hooks.terminate
    if not record.leaving_since and not margin.may_be_serving(draft, slot):
        release(draft, instance_id, hook, "its member is not a serving voter")
        return
    needed = margin.why_needed(draft, slot)
    if not needed and any(is_awaiting_snapshot(draft, etcd) for etcd in draft.etcds):
        needed = "the upgrade has no snapshot yet"
    if needed and not record.drained:
        # If the member has been stopped already, this starts it again.
        if record.leaving_since:
            draft.set_slot(slot, leaving_since=None)
            for etcd in draft.etcds:
                draft.set_seat(etcd, slot, down_since=draft.now)
            draft.fact(f"{instance_id} stays for now", needed)
        _hold_hook(draft, instance_id, needed)
        return
    if not record.leaving_since and draft.covers():
        draft.set_slot(slot, leaving_since=draft.now)
        draft.fact(f"{instance_id} may leave slot {slot}", "every other slot is whole")
    if reason := drain(draft, slot, instance_id):
        release(draft, instance_id, hook, reason)
    else:
        heartbeat(draft, instance_id, hook, "it is being drained")


def _hold_hook(draft: Draft, instance_id: str, needed: str) -> None:
    hook = draft.config.hooks.terminate
    if draft.passed(draft.instances[instance_id].hooked_at, hold_limit(draft, instance_id, hook)):
        evidence = f"the terminate hook of {instance_id} cannot be held any longer, and {needed}"
        draft.hold(HoldCode.HOOK_EXPIRING, instance_id, evidence, draft.command("status"))
        if draft.holds[-1].key not in draft.seen.stored.standing.holds:
            draft.step(TakeSnapshot(because=f"{instance_id} is about to go"))
    else:
        heartbeat(draft, instance_id, hook, needed)
        draft.wait(f"{instance_id} has to stay while {needed}", "sweep")


def drain(draft: Draft, slot: str, instance_id: str) -> str | None:
    """Work towards a clean stop. Returns why the instance may go, once it may."""
    since = draft.slots[slot].leaving_since
    if since is None:
        return None
    if draft.passed(since, draft.timers.drain_wait):
        return "it did not drain in time"
    stopping = any((d := draft.duty(instance_id, e)) and d.action == "release" for e in draft.etcds)
    if not stopping and not draft.passed(since, draft.timers.drain_wait / 2):
        if leads(draft, instance_id):
            draft.wait(f"{instance_id} still leads", "fast")
            return None
        if is_in_api_record(draft, instance_id):
            draft.wait(f"{instance_id} is still in the API record", "fast")
            return None
    if isinstance(draft.seen.mail, Unknown) or isinstance(draft.seen.volumes, Unknown):
        return None
    if draft.mailbox(instance_id).report is None:
        return "it no longer leads, and has no agent to stop etcd"
    return "etcd is stopped and its volumes are free" if _let_go(draft, slot, instance_id) else None


def _let_go(draft: Draft, slot: str, instance_id: str) -> bool:
    draft.releases.update((instance_id, etcd) for etcd in draft.etcds)
    if not draft.slots[slot].drained:
        if not all(is_released(draft, etcd, instance_id) for etcd in draft.etcds):
            draft.wait(f"{instance_id} is stopping etcd", "fast")
            return False
        draft.set_slot(slot, drained=True)
        draft.fact(f"{instance_id} has stopped etcd", "its agent confirms it")
    free = True
    for etcd in draft.etcds:
        if draft.seat(etcd, slot).holder == instance_id:
            draft.set_seat(etcd, slot, holder=None)
        volume = draft.volumes.get(draft.seat(etcd, slot).volume_id or "")
        if volume and claims.attached_to(volume) == instance_id:
            take_back(draft, etcd, volume, f"{instance_id} is leaving")
            free = False
    return free


def _give_up_slot(draft: Draft, slot: str, instance_id: str) -> None:
    """It went back to the warm pool undrained, and will never be gone."""
    if draft.is_running(instance_id) and draft.covers():
        draft.set_slot(slot, leaving_since=draft.since(draft.slots[slot].leaving_since, True))
        _let_go(draft, slot, instance_id)


def _evict(draft: Draft, slot: str, instance_id: str) -> None:
    known = draft.instances[instance_id]
    if not draft.lifecycle(instance_id).startswith(("InService", "Pending", "Standby")):
        return
    if margin.may_be_serving(draft, slot):
        needed = margin.why_needed(draft, slot)
        if needed or leads(draft, instance_id):
            draft.wait(f"{instance_id} stays while {needed or 'it leads'}", "fast")
            return
    listed = draft.listing(instance_id)
    if draft.config.mode == "remove-only" and any(draft.seat(e, slot).discard for e in draft.etcds):
        # A successor that joined first would start on a member list that the removal outdates.
        draft.wait(f"{instance_id} stays until its member is out", "slow")
    elif known.evicted == "replace":
        because = "an operator asked for it to be replaced"
        draft.step(
            TerminateInstance(
                group=known.group, instance_id=instance_id, decrement=False, because=because
            )
        )
    elif listed and listed.healthy:
        because = "a healthy quorum has seen its member down for too long"
        draft.step(MarkUnhealthy(group=known.group, instance_id=instance_id, because=because))
