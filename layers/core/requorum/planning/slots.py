"""Which instance holds which slot."""

from collections import Counter

from requorum.model.base import Unknown
from requorum.model.holds import HoldCode
from requorum.model.observation import Instance
from requorum.planning import claims, ways
from requorum.planning.draft import Draft
from requorum.planning.seats import has_unseated_member


def vacate_slots(draft: Draft) -> None:
    for slot, record in draft.slots.items():
        gone = draft.is_gone(record.instance_id)
        if record.retiring and not (gone and _is_needed_for_quorum(draft, slot)):
            continue
        if gone:
            draft.set_slot(slot, retiring=False)
            _vacate(draft, slot)
        elif record.instance_id and record.drained and (because := _why_done(draft, slot)):
            draft.fact(f"{record.instance_id} leaves slot {slot}", because)
            draft.set_instance(record.instance_id, hooked_at=None)
            _vacate(draft, slot)
        elif draft.is_whole(slot):
            draft.set_slot(slot, attempts=0)


def _is_needed_for_quorum(draft: Draft, slot: str) -> bool:
    """Without quorum its member cannot be removed, so it is resumed first and retired later."""
    seats = (draft.seat(etcd, slot) for etcd in draft.etcds if not draft.roster(etcd).has_quorum)
    return any(seat.member_id and not seat.removing for seat in seats)


def _why_done(draft: Draft, slot: str) -> str | None:
    """Why an instance that has stopped etcd is not waited for, although it is not gone."""
    record = draft.slots[slot]
    lifecycle = draft.lifecycle(record.instance_id)
    if lifecycle.startswith("Warmed") and not lifecycle.endswith(":Wait"):
        return "it is in the warm pool"
    # Another owner's hook can keep it for hours.
    if draft.passed(record.leaving_since, draft.timers.drain_wait):
        return "it has stopped etcd, and its end is slow to come"
    return None


def _vacate(draft: Draft, slot: str) -> None:
    draft.set_slot(slot, instance_id=None, bound_at=None, leaving_since=None, drained=False)
    for etcd in draft.etcds:
        draft.set_seat(etcd, slot, attaching=None)


def spares(draft: Draft) -> list[Instance]:
    """The instances that could take a slot, those that are running first."""
    found = [
        instance
        for instance_id in draft.instances
        if (instance := draft.instance(instance_id))
        and instance.state in ("pending", "running")
        and instance.ip
        and draft.lifecycle(instance_id).startswith(("Pending", "InService"))
        and not (draft.is_gone(instance_id) or draft.is_departing(instance_id))
        and not (draft.slot_of(instance_id) or instance_id in draft.holders)
        and draft.runs_etcd(instance_id)
        and not has_unseated_member(draft, instance_id)
    ]
    return sorted(found, key=lambda spare: (spare.state != "running", spare.launched_at, spare.id))


def needed_zones(draft: Draft, slot: str, *, without_quorum: bool = False) -> set[str]:
    """Where the volumes are that the slot's members could resume on."""
    return {
        volume.zone
        for etcd in draft.etcds
        if not (without_quorum and _can_do_without(draft, etcd, slot))
        and (volume := ways.resumable_volume(draft, etcd, slot))
    }


def _can_do_without(draft: Draft, etcd: str, slot: str) -> bool:
    if draft.record(etcd).recovery or draft.seat(etcd, slot).untraced:
        return False
    return draft.roster(etcd).has_quorum


def bind_slots(draft: Draft) -> None:
    if isinstance(draft.seen.volumes, Unknown) or isinstance(draft.seen.mail, Unknown):
        return
    for slot in draft.kept_slots:
        _leave_the_wrong_zone(draft, slot)
    vacant = [slot for slot in draft.kept_slots if _can_bind(draft, slot)]
    if not vacant:
        return
    # Each rule goes through every slot before the next, so that none takes another's best fit.
    for slot in vacant:
        claimants = [i for i in spares(draft) if claims.claimed_slot(draft, i.id) == slot]
        _bind(draft, slot, claimants, None, "it has been the slot's before")
    for slot in vacant:
        zones = needed_zones(draft, slot)
        _bind(draft, slot, spares(draft), zones, "it is in the zone of the slot's data")
    for slot in vacant:
        if not needed_zones(draft, slot):
            volumes = (v for e in draft.etcds for v in claims.matching_volumes(draft, e, slot))
            zones = {volume.zone for volume in volumes}
            _bind(draft, slot, spares(draft), zones, "it is in the zone of the slot's volumes")
    for slot in sorted(vacant, key=lambda slot: bool(needed_zones(draft, slot))):
        _bind(draft, slot, _in_the_emptiest_zones(draft, slot), None, "the slot is free")


def _in_the_emptiest_zones(draft: Draft, slot: str) -> list[Instance]:
    """A spare in another slot's zone is the one that could resume that slot."""
    taken: Counter[str] = Counter()
    for other in draft.kept_slots:
        if other != slot:
            instance = draft.bound(other)
            taken.update({instance.zone} if instance else needed_zones(draft, other))
    return sorted(spares(draft), key=lambda spare: taken[spare.zone])


def _can_bind(draft: Draft, slot: str) -> bool:
    record = draft.slots[slot]
    if record.instance_id:
        return False
    for etcd in draft.etcds:
        seat = draft.seat(etcd, slot)
        # Its instance may be any of the unbound ones, and must not lose its name to another.
        if seat.untraced and not draft.record(etcd).recovery and not seat.discard:
            volume = ways.resumable_volume(draft, etcd, slot)
            if volume is None or not volume.is_free:
                return False
    if record.attempts >= draft.timers.retry_budget:
        evidence = f"{record.attempts} replacements for slot {slot} failed to become voters"
        draft.hold(HoldCode.REPLACEMENTS_FAILING, slot, evidence, draft.command("resume"))
        return False
    return True


def _bind(
    draft: Draft, slot: str, among: list[Instance], zones: set[str] | None, because: str
) -> None:
    record = draft.slots[slot]
    if record.instance_id:
        return
    required = needed_zones(draft, slot, without_quorum=True)
    for instance in among:
        fitting = (zones is None or instance.zone in zones) and instance.zone in (
            required or {instance.zone}
        )
        if fitting and claims.can_serve(draft, instance.id, slot):
            draft.set_slot(
                slot,
                instance_id=instance.id,
                bound_at=draft.now,
                attempts=record.attempts + 1,
                new=False,
            )
            draft.fact(f"{instance.id} takes slot {slot}", because)
            return


def _leave_the_wrong_zone(draft: Draft, slot: str) -> None:
    """Quorum was lost after the binding, and now only the volume's zone will do."""
    instance = draft.bound(slot)
    if instance is None or any(draft.seat(e, slot).holder == instance.id for e in draft.etcds):
        return
    required = needed_zones(draft, slot, without_quorum=True)
    if not required or instance.zone in required:
        return
    if any(i.zone in required and claims.can_serve(draft, i.id, slot) for i in spares(draft)):
        because = f"without quorum only an instance in {', '.join(sorted(required))} can help"
        draft.fact(f"{instance.id} leaves slot {slot}", because)
        _vacate(draft, slot)
