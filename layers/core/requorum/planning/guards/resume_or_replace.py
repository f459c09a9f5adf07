"""Resume or replace: the choice that is made before anything is removed."""

from requorum.model.mail import UNREADABLE, Data
from requorum.model.observation import Volume
from requorum.model.plan import Delay, Obstacle
from requorum.model.root_disks import is_root_disk
from requorum.planning.guards.moves import is_away
from requorum.planning.guards.versions import why_not_start
from requorum.planning.state import State, claims, space

# EC2 may deny knowing a new volume, so one that never carried the member gets this long to show.
_UNSEEN_VOLUME = 10


def is_volume_lost(state: State, etcd: str, slot: str) -> bool:
    seat = state.seat(etcd, slot)
    if not state.sees_volumes or seat.volume_id is None:
        return False
    if volume := state.volumes.get(seat.volume_id):
        return volume.is_destroyed
    if state.is_gone(seat.holder) or state.slots[slot].instance_id is None:
        return True
    return state.passed(seat.volume_missing_since, _UNSEEN_VOLUME)


def needed_volume(state: State, etcd: str, slot: str) -> str | None:
    """The one volume that will do for the seat. None if any will, or none is wanted yet."""
    seat, recovery = state.seat(etcd, slot), state.record(etcd).recovery
    if recovery and (recovery.snapshot_key or recovery.volume_id):
        return recovery.volume_id if seat.volume_id == recovery.volume_id else None
    if seat.removing:
        return seat.ran_on if recovery and not is_written_off(state, etcd, slot) else None
    return None if seat.discard and state.is_vacated(etcd, slot) else seat.ran_on


def may_prepare_another(state: State, etcd: str, slot: str) -> bool:
    """While a survivor makes its copy, a seat whose volume EC2 does not list gets one to join on.

    Its own is still asked for, and is read first if it shows before the cluster is founded.
    """
    seat, recovery = state.seat(etcd, slot), state.record(etcd).recovery
    attempt = recovery.attempt if recovery and not (recovery.checking or recovery.ending) else None
    if attempt is None or attempt.from_snapshot or attempt.slot == slot or not state.sees_volumes:
        return False
    if seat.ran_on is None or seat.ran_on in state.volumes or is_root_disk(seat.ran_on):
        return False
    # An agent that has it can read it, whatever EC2 says.
    host = state.slots[slot].instance_id if slot in state.slots else None
    told = state.duty(host, etcd), state.duty_report(host, etcd)
    return state.is_gone(seat.holder) and all(one.volume_id != seat.ran_on for one in told if one)


def is_written_off(state: State, etcd: str, slot: str) -> bool:
    """A member that is to be removed may vote until it is, so its data can be the best left."""
    seat, recovery = state.seat(etcd, slot), state.record(etcd).recovery
    agreed = recovery and recovery.agreed and recovery.agreed.source == seat.ran_on
    in_place = seat.volume_id == seat.ran_on and not state.is_vacated(etcd, slot)
    return bool(seat.removing) and not (agreed or in_place)


def resumable_volume(state: State, etcd: str, slot: str) -> Volume | None:
    volume = state.volumes.get(needed_volume(state, etcd, slot) or "")
    return volume if volume and not volume.is_destroyed else None


def to_set_aside(data: Data | None) -> str | None:
    return None if data is None or data.kind == "blank" else data.member_id or UNREADABLE


def why_unusable(state: State, etcd: str, slot: str, instance_id: str | None) -> str | None:
    """The agent's finding that the member is stopped, and cannot start on its own volume."""
    seat, report = state.seat(etcd, slot), state.confirmed(instance_id, etcd)
    if report is None or report.running or state.roster(etcd).answer_of(seat.member_id):
        return None
    data = state.data_on(etcd, instance_id, seat.ran_on)
    if data is None:
        lost = report.volume_id is None and is_volume_lost(state, etcd, slot)
        return f"{seat.ran_on} is gone" if lost and seat.ran_on else None
    # What the agent does not recognise may be the member's data in another folder or format.
    if data.kind == "foreign":
        return None
    # A write may have been cut off by a full volume, on which no successor would fit either.
    if data.kind == "damaged" and space.is_full(state, etcd, slot):
        return None
    if data.kind != "intact":
        return f"the data on {seat.ran_on} is {data.kind}"
    if (data.member_id, data.cluster_id) != (seat.member_id, state.record(etcd).cluster_id):
        return f"the log on {seat.ran_on} is member {data.member_id}'s of {data.cluster_id}"
    return None


def why_data_is_lost(state: State, etcd: str, slot: str) -> str | None:
    """Why the member can never run again, if that is known."""
    seat = state.seat(etcd, slot)
    if seat.untraced:
        return "an operator asked for it to be discarded" if seat.discard else None
    if not state.is_vacated(etcd, slot):
        found = why_unusable(state, etcd, slot, seat.holder)
        return found and f"the agent on {seat.holder} confirms that it is stopped, and {found}"
    if seat.discard:
        return seat.differs or "an operator asked for its data to be discarded"
    if seat.ran_on is None:
        return "its instance is gone, and no volume is known to have carried it"
    if is_root_disk(seat.ran_on) and not (seat.holder is None and state.record(etcd).recovery):
        return "its instance has gone, and its data was on the root disk"
    if is_volume_lost(state, etcd, slot):
        return f"its instance and its volume {seat.ran_on} are gone"
    found = why_unusable(state, etcd, slot, state.slots[slot].instance_id)
    return found and f"its instance is gone, and {found}"


def reason_to_replace(state: State, etcd: str, slot: str) -> str | None:
    """Why the member has to be removed. Silence is never among the reasons."""
    seat, record = state.seat(etcd, slot), state.slots[slot]
    if seat.learner and (reason := _why_drop_learner(state, etcd, slot)):
        return reason
    if reason := why_data_is_lost(state, etcd, slot):
        return reason
    volume, instance = resumable_volume(state, etcd, slot), state.bound(slot)
    if not (state.is_vacated(etcd, slot) and volume and instance) or record.leaving_since:
        return None
    if volume.zone != instance.zone:
        return f"its instance is gone, and {volume.id} is in {volume.zone}, not {instance.zone}"
    if is_held_too_long(state, slot, volume):
        return f"its instance is gone, and {volume.id} has not come free in time"
    return None


def is_held_too_long(state: State, slot: str, volume: Volume) -> bool:
    record = state.slots[slot]
    elsewhere = claims.attached_to(volume) not in (None, record.instance_id)
    return elsewhere and state.passed(record.bound_at, state.timers.volume_wait)


def _why_drop_learner(state: State, etcd: str, slot: str) -> str | None:
    # There is room for one learner, so one that makes no progress blocks every other slot.
    seat = state.seat(etcd, slot)
    if state.is_vacated(etcd, slot):
        return "it is a learner, and its instance is gone"
    if is_away(state, etcd, slot):
        return "it is a learner, and is listed at another instance's address"
    if seat.joining and is_volume_lost(state, etcd, slot):
        return f"it is a learner, and {seat.volume_id} is gone"
    if seat.joining and state.passed(seat.down_since, state.timers.start_wait):
        return "it is a learner that has not started in time"
    return None


def why_foreign(state: State, etcd: str, slot: str, data: Data) -> str | None:
    """Why the data must be left unchanged, rather than set aside for a new member."""
    record = state.record(etcd)
    if data.kind == "foreign":
        return "it holds something other than etcd's data"
    if data.cluster_id not in (None, record.cluster_id, *record.former_clusters):
        return f"it holds data of another cluster, {data.cluster_id}"
    others = {seat.member_id for name, seat in record.seats.items() if name != slot}
    if data.member_id and data.member_id in others:
        return f"it holds data of another slot's member, {data.member_id}"
    return None


def why_not_resume_on(state: State, etcd: str, slot: str, instance_id: str) -> Obstacle | None:
    """A member gets another holder only once that has the very volume that it ran on."""
    seat, volume = state.seat(etcd, slot), resumable_volume(state, etcd, slot)
    if state.slots[slot].leaving_since or state.is_departing(instance_id):
        return Delay()
    # A recovery seats survivors on their tags' word, which is too little to resume one on.
    if state.record(etcd).recovery or not (seat.untraced or state.is_vacated(etcd, slot)):
        return Delay()
    attached = volume is not None and volume.is_attached_to(instance_id)
    if not attached or why_unusable(state, etcd, slot, instance_id):
        return Delay()
    # Amid an upgrade, the data may be too old or too new for this instance's etcd.
    if state.record(etcd).upgrade_since and not state.data_on(etcd, instance_id, seat.ran_on):
        return Delay(f"{instance_id} is inspecting {seat.ran_on}", "fast", "member")
    return why_not_start(state, etcd, slot, instance_id)


def is_free_to_bind(state: State, slot: str) -> bool:
    for etcd in state.etcds:
        seat = state.seat(etcd, slot)
        # Its instance may be any of the unbound ones, and must not lose its name to another.
        if seat.untraced and not state.record(etcd).recovery and not seat.discard:
            volume = resumable_volume(state, etcd, slot)
            if volume is None or not volume.is_free:
                return False
    return not state.slots[slot].instance_id
