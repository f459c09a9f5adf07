"""When a new member may be added, what gives way to it, and when it may vote."""

from requorum.model.base import quorum
from requorum.model.intents import Founding
from requorum.model.plan import Delay, Obstacle
from requorum.planning.guards import comparison, versions
from requorum.planning.guards.removal import pending_removal
from requorum.planning.guards.resume_or_replace import why_foreign
from requorum.planning.guards.room import why_no_room
from requorum.planning.state import State, names, trials

# etcd's own check is a ratio of absolute indexes, which means little in an old cluster.
_MOST_ENTRIES_BEHIND = 1000
_LONGEST_UNSAVED = 120


def why_not_ready(state: State, etcd: str, slot: str) -> Obstacle | None:
    """None if a new member could start on the slot's instance at once."""
    seat, record, instance = state.seat(etcd, slot), state.slots[slot], state.bound(slot)
    if instance is None or record.leaving_since or state.is_departing(instance.id):
        return Delay()
    foreign = instance.id in state.roster(etcd).foreign
    if not state.sees_mail or foreign or not state.is_running(instance.id):
        return Delay()
    if obstacle := versions.why_not_start(state, etcd, slot, instance.id):
        return obstacle
    if record.attempts > state.timers.retry_budget or seat.volume_id is None:
        return Delay()
    report = state.confirmed(instance.id, etcd)
    data = state.data_on(etcd, instance.id, seat.volume_id)
    if report is None or data is None or report.running or why_foreign(state, etcd, slot, data):
        volume = state.volumes.get(seat.volume_id)
        if volume and volume.is_attached_to(instance.id):
            return Delay(f"{instance.id} is inspecting {seat.volume_id}", "fast", "member")
        return Delay()
    if full := why_no_room(state, etcd, slot):
        return full
    if state.config.etcd[etcd].tls != "none" and (report.certificates_expire or 0) <= state.now:
        return Delay(f"{instance.id} has no certificates for {etcd} yet", "fast", "csr")
    if trials.awaits_settings(state, slot):
        return Delay(f"slot {slot} joins once the members admit its certificate", "slow", "member")
    if names.is_name_blocked(state, etcd, slot):
        return Delay(f"slot {slot} cannot join {etcd} while its name is blocked", "slow", "dns")
    if not names.is_name_right(state, etcd, slot):
        return Delay(f"slot {slot}'s name does not point at {instance.id} yet", "fast", "dns")
    return None


def why_no_learner(state: State, etcd: str) -> Delay | None:
    """However ready it is: every removal comes first, and there is room for one learner."""
    roster, odd = state.roster(etcd), comparison.marked(state, etcd)
    if roster.learners or pending_removal(state, etcd) or state.unseated(etcd):
        return Delay()
    if not roster.all_healthy:
        return Delay(f"{etcd} takes no new member while a voter is down", "slow", "member")
    if roster.leader in odd and roster.healthy - odd:
        text = f"{etcd} takes no new member while its leader's data differs"
        return Delay(text, "fast", "member")
    return None


def may_first_snapshot_wait(state: State, etcd: str, founding: Founding | None) -> bool:
    """A learner is a second copy too, and is one sooner if it has the restored member to itself.

    `founding` is the one that has only just ended.
    """
    agreed = founding.recovery.agreed if founding and founding.recovery else None
    # The changes need it to follow, and after a way back the bucket's newest is the unwanted state.
    if state.config.snapshots.continuous or (agreed and agreed.named):
        return False
    empty = (slot for slot in state.kept_slots if not state.seat(etcd, slot).member_id)
    hosts = (state.slots[slot].instance_id for slot in empty)
    joining = state.roster(etcd).learners or any(state.mailbox(host).report for host in hosts)
    limit = min(state.timers.alert_after, _LONGEST_UNSAVED)
    return bool(joining) and not state.passed(state.record(etcd).unsaved_since, limit)


def why_not_promote(state: State, etcd: str, slot: str) -> Delay | None:
    seat, roster, name = state.seat(etcd, slot), state.roster(etcd), f"learner {slot} of {etcd}"
    answer, voters = roster.answer_of(seat.member_id), len(roster.voters)
    head = max(other.raft_index for other in roster.answers.values())
    # etcd would promote a dead learner, and the next quorum would count on it.
    if answer is None or seat.joining or not state.is_running(seat.holder):
        return Delay(f"{name} is not running yet", "fast", "member")
    if answer.leader_id is None or answer.applied_index + _MOST_ENTRIES_BEHIND < head:
        return Delay(f"{name} is catching up", "fast", "member")
    if voters > 1 and len(roster.healthy) < quorum(voters + 1):
        return Delay(f"too few voters are healthy to promote {name}", "slow", "member")
    return Delay() if state.is_departing(seat.holder) else None
