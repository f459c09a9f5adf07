"""Edits of the cluster file that a running cluster cannot simply follow."""

from requorum.planning.draft import Draft


def follow_mode(draft: Draft) -> str | None:
    """Seats mean another thing in each mode, so match them afresh, or say why not."""
    former, mode = draft.mode, draft.config.mode
    if former not in (None, mode):
        for etcd in draft.etcds:
            record = draft.record(etcd)
            busy = record.recovery or any(seat.removing for seat in record.seats.values())
            if busy or not draft.roster(etcd).all_healthy:
                return f"mode: it can change only while {etcd} is healthy; put {former} back"
        draft.slots.clear()
        for etcd in list(draft.records):
            draft.set_record(etcd, seats={}, peer_urls=None)
        draft.fact(f"match the members to seats afresh, in mode {mode}", f"it was {former}")
    draft.mode = mode
    return None


def follow_peer_urls(draft: Draft) -> str | None:
    """Why the file's names and ports must not be handed out: the peers would not know them."""
    for etcd in draft.etcds if draft.config.mode == "managed" else ():
        spec, record, listed = (
            draft.config.etcd[etcd],
            draft.record(etcd),
            draft.roster(etcd).members,
        )
        known = [
            spec.peer_url(slot) in listed[seat.member_id].peer_urls
            for slot, seat in record.seats.items()
            if seat.member_id and seat.member_id in listed
        ]
        if known and all(known):
            draft.set_record(etcd, peer_urls=spec.peer_url("{slot}"))
        elif record.peer_urls not in (None, spec.peer_url("{slot}")):
            return (
                f"etcd.{etcd}: its members know each other as {record.peer_urls}, not "
                f"{spec.peer_url('{slot}')}; put host, peer_port and tls back"
            )
    return None
