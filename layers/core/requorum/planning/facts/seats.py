"""Facts about each seat: its member, where that runs, and the volume that it was seen on."""

from collections.abc import Callable

from requorum.model import tags
from requorum.model.base import EtcdId
from requorum.model.observation import Member, NoAnswer
from requorum.model.steps import TakeSnapshot
from requorum.planning.draft import Draft
from requorum.planning.facts.members import clear_the_removed, remember_tags, track_version
from requorum.planning.guards.joining import may_first_snapshot_wait
from requorum.planning.guards.moves import url_on
from requorum.planning.guards.resume_or_replace import may_prepare_another
from requorum.planning.state import State, claims
from requorum.planning.state.roster import Roster


def track_seats(draft: Draft) -> None:
    if not draft.etcds:
        return
    adopted_before = any(slot in draft.slots for slot in draft.config.slots) or any(
        draft.record(etcd).seats for etcd in draft.etcds
    )
    for slot in draft.config.slots:
        if slot not in draft.slots:
            draft.set_slot(slot, new=adopted_before)
    for etcd in draft.etcds:
        roster = draft.roster(etcd)
        if roster.has_quorum:
            clear_the_removed(draft, etcd)
            _seat_the_unknown(draft, etcd, roster)
            track_version(draft, etcd, roster)
        for slot in draft.slots:
            _track_member(draft, etcd, slot, roster)
            _track_volume(draft, etcd, slot)
        since = draft.since(draft.record(etcd).no_quorum_since, not roster.has_quorum)
        draft.set_record(etcd, no_quorum_since=since)
        if roster.has_quorum:
            _follow_founding(draft, etcd)
    if not adopted_before:
        for slot in draft.config.slots:
            draft.set_slot(slot, new=_is_unused(draft, slot))


def _follow_founding(draft: Draft, etcd: str) -> None:
    if founding := draft.record(etcd).founding:
        restored = founding.kind == "restore"
        draft.set_record(etcd, founding=None, unsaved_since=draft.since(None, restored))
    if draft.record(etcd).unsaved_since and not may_first_snapshot_wait(draft, etcd, founding):
        draft.set_record(etcd, unsaved_since=None)
        draft.step(TakeSnapshot(because=f"every snapshot of {etcd} predates its recovery"))


def _is_unused(state: State, slot: str) -> bool:
    """At adoption: no member and no volume, so the cluster has yet to grow into it."""
    volumes = (v for etcd in state.etcds for v in claims.matching_volumes(state, etcd, slot))
    return all(volume.own_tag(tags.STATE) == "retired" for volume in volumes) and not any(
        state.seat(etcd, slot).member_id or state.unseated(etcd) for etcd in state.etcds
    )


def has_unseated_member(state: State, instance_id: str) -> bool:
    """As after a ledger is lost in a scale-in. The member's certificate names no slot of ours."""
    for etcd in state.etcds:
        probe = state.view(etcd).probes.get(instance_id)
        misnamed = isinstance(probe, NoAnswer) and probe.kind == "tls" and state.unseated(etcd)
        if misnamed or claims.unlisted_slot(state, etcd, instance_id):
            return True
    return False


def _seat_the_unknown(draft: Draft, etcd: str, roster: Roster) -> None:
    def by_url(member: Member, slot: str) -> bool:
        return draft.peer_url(etcd, slot) in (url.lower() for url in member.peer_urls)

    def by_instance(member: Member, slot: str) -> bool:
        host = roster.host_of(member.id)
        return bool(host and slot == (draft.slot_of(host) or claims.claimed_slot(draft, host)))

    def by_name(member: Member, slot: str) -> bool:
        return member.name == slot

    def by_vacancy(member: Member, slot: str) -> bool:
        host = roster.host_of(member.id)
        free = host and not draft.slot_of(host) and not draft.slots[slot].instance_id
        return bool(host and free and claims.can_serve(draft, host, slot))

    # An address names no slot, so these place a member that does not answer.
    def by_volume(member: Member, slot: str) -> bool:
        return claims.tagged_volume_of(draft, etcd, slot, member.id) is not None

    def by_address(member: Member, slot: str) -> bool:
        there = _at_its_address(draft, etcd, member)
        return any(claims.claimed_slot(draft, i) == slot for i in there if not draft.is_gone(i))

    def by_elimination(member: Member, slot: str) -> bool:
        ours = member.name or _at_its_address(draft, etcd, member)
        return bool(ours) and not roster.host_of(member.id) and slot in draft.config.slots

    rules: tuple[Callable[[Member, str], bool], ...] = (by_url, by_instance, by_name, by_vacancy)
    if not draft.keeps_names:
        rules = (by_instance, by_volume, by_url, by_address, by_vacancy, by_elimination)
    for belongs in rules:
        for member in _in_order(draft, etcd):
            empty = (slot for slot in draft.slots if not draft.seat(etcd, slot).member_id)
            if slot := next((slot for slot in empty if belongs(member, slot)), None):
                _seat(draft, etcd, slot, member)


def _in_order(state: State, etcd: str) -> list[Member]:
    """Where nothing names their slots, the first slot is that of the first zone."""

    def zone_of(member: Member) -> str:
        known = state.instances.get(state.roster(etcd).host_of(member.id) or "")
        return known.zone if known and not state.keeps_names else ""

    return sorted(state.unseated(etcd), key=zone_of)


def _at_its_address(state: State, etcd: str, member: Member) -> list[str]:
    return [i for i in state.instances if url_on(state, etcd, i) in member.peer_urls]


def _seat(draft: Draft, etcd: str, slot: str, member: Member) -> None:
    draft.set_seat(etcd, slot, member_id=member.id, learner=member.is_learner, down_since=None)
    if member.is_learner and not member.name:
        draft.set_seat(etcd, slot, joining=True, holder=draft.slots[slot].instance_id)
        draft.fact(f"learner {member.id} is slot {slot}'s in {etcd}", "it has the slot's peer URL")
    else:
        draft.set_seat(etcd, slot, untraced=True)
        draft.fact(f"member {member.id} is slot {slot}'s in {etcd}", "the cluster lists it")
    _trace(draft, etcd, slot, member.id)


def _trace(draft: Draft, etcd: str, slot: str, member_id: EtcdId) -> None:
    """Find the instance of a member that the ledger did not start."""
    seat = draft.seat(etcd, slot)
    volume = claims.tagged_volume_of(draft, etcd, slot, member_id)
    if volume and not seat.ran_on:
        draft.set_seat(etcd, slot, ran_on=volume.id, volume_id=volume.id)
    told = (i for i in draft.instances if (d := draft.duty(i, etcd)) and d.member_id == member_id)
    alive = [instance_id for instance_id in told if not draft.is_gone(instance_id)]
    host = draft.roster(etcd).host_of(member_id) or (alive[0] if len(alive) == 1 else None)
    if host is None and volume and claims.attached_to(volume) in draft.instances:
        host = claims.attached_to(volume)
    if host is None:
        return
    draft.set_seat(etcd, slot, holder=host, untraced=False)
    if not draft.is_gone(host):
        _rebind(draft, slot, host)


def _rebind(draft: Draft, slot: str, host: str) -> None:
    """Evidence beats a binding, unless that binding's instance holds members of its own."""

    def is_firm(name: str) -> bool:
        bound = draft.slots[name].instance_id
        held = any(draft.seat(etcd, name).holder == bound for etcd in draft.etcds)
        return bound is not None and held and not draft.is_gone(bound)

    former = draft.slot_of(host)
    if former == slot or is_firm(slot) or (former and is_firm(former)):
        return
    if former:
        draft.set_slot(former, instance_id=None)
    draft.set_slot(slot, instance_id=host, bound_at=draft.now, new=False)
    draft.set_slot(slot, leaving_since=None, drained=False)


def _track_member(draft: Draft, etcd: str, slot: str, roster: Roster) -> None:
    seat = draft.seat(etcd, slot)
    host = roster.host_of(seat.member_id)
    if seat.member_id and (seat.untraced or (host and draft.is_gone(seat.holder))):
        _trace(draft, etcd, slot, seat.member_id)
        seat = draft.seat(etcd, slot)
    if seat.member_id in roster.members:
        draft.set_seat(etcd, slot, learner=seat.member_id in roster.learners)
    down = host is None or (roster.has_quorum and seat.member_id not in roster.healthy)
    draft.set_seat(etcd, slot, down_since=draft.since(seat.down_since, down))
    if host is None or host != seat.holder or seat.ran_on or seat.removing:
        return
    if ran_on := _volume_in_use(draft, etcd, slot):
        draft.set_seat(etcd, slot, ran_on=ran_on, volume_id=ran_on, joining=False)
        draft.fact(f"member {slot} of {etcd} runs on {ran_on}", f"it answers from {host}")
    elif not seat.joining and draft.sees_volumes:
        # Without an agent's word this is only the likely volume, so it will never be resumed.
        held = [v for v in claims.matching_volumes(draft, etcd, slot) if v.is_attached_to(host)]
        if len(held) == 1:
            draft.set_seat(etcd, slot, volume_id=held[0].id)


def _volume_in_use(state: State, etcd: str, slot: str) -> str | None:
    """The volume under a member that has just answered from its holder."""
    seat = state.seat(etcd, slot)
    duty = state.duty(seat.holder, etcd)
    if duty and duty.action in ("join", "resume") and duty.member_id == seat.member_id:
        return duty.volume_id
    report = state.duty_report(seat.holder, etcd)
    if report and report.running and report.data and report.data.member_id == seat.member_id:
        return report.volume_id if report.volume_id in state.volumes else None
    return None


def _track_volume(draft: Draft, etcd: str, slot: str) -> None:
    seat = draft.seat(etcd, slot)
    if not draft.sees_volumes:
        return
    if seat.volume_id in (rejected := draft.record(etcd).rejected):
        # A recovery has been given up, or has named it, so the seat needs it after all.
        draft.set_record(etcd, rejected=tuple(v for v in rejected if v != seat.volume_id))
    volume = draft.volumes.get(seat.volume_id or "")
    # Until the cluster is founded, it is the absence of the seat's own that counts.
    missing = may_prepare_another(draft, etcd, slot) or (seat.volume_id is not None and not volume)
    draft.set_seat(etcd, slot, volume_missing_since=draft.since(seat.volume_missing_since, missing))
    if volume and seat.member_id:
        remember_tags(draft, etcd, slot, volume)
