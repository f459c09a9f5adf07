"""Choosing, creating and rejecting a seat's volume."""

from requorum.model import tags
from requorum.model.holds import HoldCode
from requorum.model.ledger import Creating
from requorum.model.observation import Instance, Volume
from requorum.model.root_disks import root_disk_of
from requorum.model.steps import CreateVolume
from requorum.planning.draft import Draft
from requorum.planning.guards.resume_or_replace import (
    is_held_too_long,
    is_volume_lost,
    may_prepare_another,
    needed_volume,
    why_foreign,
)
from requorum.planning.repair.attachments import plan_attachment, take_back
from requorum.planning.repair.volume_tags import plan_volume_tags, tags_for_new_volume
from requorum.planning.state import State, claims, space

_MOST_REJECTED = 100


def plan_volumes(draft: Draft) -> None:
    if not draft.sees_volumes:
        return
    for etcd in draft.etcds:
        for slot in draft.kept_slots:
            plan_volume_tags(draft, etcd, slot)
            instance = draft.bound(slot)
            if instance is None:
                if is_volume_lost(draft, etcd, slot) and _takes_any(draft, etcd, slot):
                    _drop(draft, etcd, slot)
            elif instance.id in draft.view(etcd).answers:
                # One that runs any member at all is left alone.
                draft.set_seat(etcd, slot, attaching=None)
            elif not (draft.slots[slot].leaving_since or draft.is_departing(instance.id)):
                _plan_volume(draft, etcd, slot, instance)


def _takes_any(state: State, etcd: str, slot: str) -> bool:
    """Whether the seat needs no particular data, as a new member will start on its volume."""
    seat, recovery = state.seat(etcd, slot), state.record(etcd).recovery
    if recovery and (recovery.snapshot_key or recovery.volume_id):
        return needed_volume(state, etcd, slot) is None
    if may_prepare_another(state, etcd, slot):
        return True
    return seat.member_id is None or bool(seat.removing) or (seat.joining and not seat.volume_id)


def _plan_volume(draft: Draft, etcd: str, slot: str, instance: Instance) -> None:
    if _takes_any(draft, etcd, slot):
        _reconsider(draft, etcd, slot, instance)
        if _return_rejected(draft, etcd, instance):
            return
        if draft.seat(etcd, slot).volume_id is None and draft.covers("volume"):
            _choose(draft, etcd, slot, instance)
    elif not draft.seat(etcd, slot).joining and not needed_volume(draft, etcd, slot):
        return
    volume = draft.volumes.get(draft.seat(etcd, slot).volume_id or "")
    if volume and not volume.is_destroyed and volume.zone == instance.zone:
        if volume.state != "creating":
            draft.set_seat(etcd, slot, creating=None)
        plan_attachment(draft, etcd, slot, volume, instance)
    elif _is_unlisted(draft, etcd, slot):
        draft.wait(f"EC2 does not list slot {slot}'s volume for {etcd}", "fast", "volume")


def _is_unlisted(state: State, etcd: str, slot: str) -> bool:
    seat = state.seat(etcd, slot)
    is_missing = seat.volume_id is not None and seat.volume_id not in state.volumes
    return bool(is_missing and seat.volume_missing_since) and not is_volume_lost(state, etcd, slot)


def _drop(draft: Draft, etcd: str, slot: str) -> None:
    draft.set_seat(etcd, slot, volume_id=None, attaching=None, creating=None)
    if not may_prepare_another(draft, etcd, slot):
        draft.set_seat(etcd, slot, volume_missing_since=None)


def _reconsider(draft: Draft, etcd: str, slot: str, instance: Instance) -> None:
    seat, record = draft.seat(etcd, slot), draft.record(etcd)
    volume = draft.volumes.get(seat.volume_id or "")
    if is_volume_lost(draft, etcd, slot):
        # EC2 accepts a volume whose KMS key is unusable, and deletes it soon afterwards.
        if seat.creating:
            draft.set_slot(slot, attempts=draft.slots[slot].attempts + 1)
            draft.fact(f"the new volume {seat.volume_id} is gone", "it never became available")
        _drop(draft, etcd, slot)
    elif volume is None:
        return
    elif volume.is_root_disk:
        _reconsider_root_disk(draft, etcd, slot, instance, volume)
    elif volume.zone != instance.zone or is_held_too_long(draft, slot, volume):
        draft.fact(f"keep {volume.id} as it is", f"{instance.id} cannot have it")
        _drop(draft, etcd, slot)
    elif record.bootstrap_token is None:
        data = draft.data_on(etcd, instance.id, volume.id)
        if data and (reason := why_foreign(draft, etcd, slot, data)):
            draft.set_record(etcd, rejected=(*record.rejected[-_MOST_REJECTED:], volume.id))
            draft.fact(f"reject {volume.id}", reason)
            _drop(draft, etcd, slot)


def _reconsider_root_disk(
    draft: Draft, etcd: str, slot: str, instance: Instance, volume: Volume
) -> None:
    data = draft.data_on(etcd, instance.id, volume.id)
    if not volume.is_attached_to(instance.id):
        _drop(draft, etcd, slot)
    elif data and (reason := why_foreign(draft, etcd, slot, data)):
        evidence = (
            f"{instance.id} cannot use etcd's data folder, as {reason}; clear it in the image"
        )
        draft.hold(HoldCode.FOREIGN_DATA, f"{etcd}/{slot}", evidence, draft.replace_command(slot))


def _return_rejected(draft: Draft, etcd: str, instance: Instance) -> bool:
    held = [
        volume
        for volume_id in draft.record(etcd).rejected
        if (volume := draft.volumes.get(volume_id)) and claims.attached_to(volume) == instance.id
    ]
    for volume in held:
        take_back(draft, etcd, volume, "it was rejected")
    return bool(held)


def _choose(draft: Draft, etcd: str, slot: str, instance: Instance) -> None:
    seat, spec = draft.seat(etcd, slot), draft.config.etcd[etcd].volume
    if spec is None:
        draft.set_seat(etcd, slot, volume_id=root_disk_of(instance.id), creating=None)
        return
    if seat.creating and seat.creating.zone == instance.zone:
        _create(draft, etcd, slot, seat.creating)
        return
    usable = [v for v in candidates(draft, etcd, slot) if v.zone == instance.zone]
    held = [v for v in usable if draft.is_gone(claims.attached_to(v))]
    if held and not is_held_too_long(draft, slot, held[0]):
        draft.wait(f"a lost instance still holds {held[0].id}", "slow", "volume")
        return
    found = [v for v in usable if claims.attached_to(v) == instance.id]
    found = found or [v for v in usable if v.is_free]
    if closed := [volume.id for volume in found if not volume.opted_in]:
        draft.caution(f"{', '.join(closed)} cannot be used without {tags.OPT_IN}={tags.OPTED_IN}")
    found = [volume for volume in found if volume.opted_in]
    if len(found) > 1:
        several = f"no volume is recorded for slot {slot} of {etcd}, and these carry its tags: "
        several += ", ".join(volume.id for volume in found)
        if spec.policy == "refuse":
            draft.hold(HoldCode.AMBIGUOUS_VOLUME, f"{etcd}/{slot}", several, draft.command("plan"))
            return
        draft.caution(f"{several}; taking the newest, {found[0].id}", alert=True, quiet=True)
    if found:
        draft.set_seat(etcd, slot, volume_id=found[0].id, creating=None)
        draft.fact(f"choose {found[0].id} for slot {slot} of {etcd}", "it is the newest candidate")
    elif draft.slots[slot].attempts > draft.timers.retry_budget:
        evidence = f"the new volumes for slot {slot} of {etcd} keep failing; check the KMS key"
        draft.hold(HoldCode.REPLACEMENTS_FAILING, slot, evidence, draft.command("resume"))
    else:
        creating = Creating(token=draft.token("volume", etcd, slot), zone=instance.zone)
        draft.set_seat(etcd, slot, creating=creating)
        _create(draft, etcd, slot, creating)


def candidates(state: State, etcd: str, slot: str) -> list[Volume]:
    """The volumes with the seat's tags that nobody has ruled out, newest first."""
    taken = {
        volume_id
        for name, record in state.records.items()
        for other, seat in record.seats.items()
        if (name, other) != (etcd, slot)
        for volume_id in (seat.volume_id, seat.ran_on)
    }
    taken.update(state.record(etcd).rejected)
    return [
        volume
        for volume in claims.matching_volumes(state, etcd, slot)
        if volume.id not in taken and not volume.is_root_disk
        if volume.own_tag(tags.STATE) not in ("rejected", "retired")
    ]


def _create(draft: Draft, etcd: str, slot: str, creating: Creating) -> None:
    for volume in draft.volumes.values():
        if volume.tags.get(tags.CREATED_FOR) == creating.token and not volume.copied_from:
            draft.set_seat(etcd, slot, volume_id=volume.id)
            return
    spec = draft.config.etcd[etcd].volume
    assert spec is not None
    step = CreateVolume(
        token=creating.token,
        zone=creating.zone,
        # The others may have been grown since the file was written.
        size=max(spec.size, space.size_in_service(draft, etcd)),
        type=spec.type,
        iops=spec.iops,
        kms_key=spec.kms_key,
        tags=tags_for_new_volume(draft, etcd, slot, creating.token),
        because=f"slot {slot} has no usable volume for {etcd} there",
    )
    draft.step(step, "volume")
