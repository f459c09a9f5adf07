"""The table.

| pk                 | sk                                            |
|--------------------|-----------------------------------------------|
| `cluster#<name>`   | `ledger`, `pause`, `standing`, `request#<id>` |
| `lease#<name>`     | `lease`                                       |
| `journal#<name>`   | the time of writing, which is also the cursor |
| `route#<subject>`  | a cluster's name: see `routes`                |

`model.mail` describes the agents' items. A model is kept as JSON in the attribute `body`;
`model.formats` says how the ledger and the standing are.
"""

import os
import threading
import time
from collections.abc import Collection, Sequence
from itertools import islice

from requorum.adapters.aws.clients import Clients
from requorum.adapters.aws.mailboxes import Mailboxes, mailbox_items
from requorum.adapters.aws.routes import PENDING, route_key
from requorum.adapters.aws.table import (
    MAX_TRANSACTION,
    ConditionFailed,
    Item,
    Table,
    at_revision,
    body_of,
    integer_of,
    item,
    key,
    number,
    parsed,
    text_item,
)
from requorum.model import formats
from requorum.model.base import Time, Unknown
from requorum.model.errors import Conflict, Fenced
from requorum.model.journal import Entry, Standing
from requorum.model.ledger import Ledger
from requorum.model.mail import Assignment, Grant, Mailbox, mailbox_key
from requorum.model.observation import Stored
from requorum.model.requests import Pause, Request

_JOURNAL_SECONDS = 400 * 86400
_MAX_ENTRY_TEXT = 8000
_MINE = "holder = :me"


class TableStore:
    def __init__(self, clients: Clients, table: str) -> None:
        self._table = Table(clients, table)
        self._mailboxes = Mailboxes(self._table)
        # By cluster, the subjects whose routes went in with the ledger that was last seen.
        self._routed: dict[str, set[str]] = {}
        self._stamp = 0
        # Appends take turns, so that a reader's cursor never passes an entry still on its way.
        self._appending = threading.Lock()

    def acquire(self, cluster: str, owner: str, now: Time, until: Time) -> bool:
        try:
            self._table.call(
                "take the lease",
                "put_item",
                Item=_lease(cluster) | {"holder": {"S": owner}, "ends": number(until)},
                ConditionExpression=f"attribute_not_exists(ends) OR ends < :now OR {_MINE}",
                ExpressionAttributeValues={":now": number(now), ":me": {"S": owner}},
            )
        except ConditionFailed:
            return False
        return True

    def request_wakeup(self, cluster: str) -> int:
        try:
            reply = self._table.call(
                "leave word for the lease's holder",
                "update_item",
                Key=_lease(cluster),
                UpdateExpression="ADD knocks :one",
                ConditionExpression="attribute_exists(holder)",
                ExpressionAttributeValues={":one": number(1)},
                ReturnValues="ALL_NEW",
            )
        except ConditionFailed:
            return 0
        return integer_of(reply["Attributes"], "knocks")

    def wakeup_requests(self, cluster: str) -> int | None:
        found = self._table.call(
            "read the lease", "get_item", Key=_lease(cluster), ConsistentRead=True
        )
        return integer_of(found["Item"], "knocks") if "Item" in found else None

    def renew(self, cluster: str, owner: str, until: Time) -> bool:
        try:
            reply = self._table.call(
                "renew the lease",
                "update_item",
                Key=_lease(cluster),
                UpdateExpression="SET ends = :until REMOVE knocks",
                ConditionExpression=_MINE,
                ExpressionAttributeValues={":until": number(until), ":me": {"S": owner}},
                ReturnValues="ALL_OLD",
            )
        except ConditionFailed:
            raise _lease_lost(cluster) from None
        # If the call was retried, a first attempt whose reply was lost may have cleared a knock.
        retried = reply["ResponseMetadata"].get("RetryAttempts", 0) > 0
        return bool(retried or integer_of(reply["Attributes"], "knocks"))

    def release(self, cluster: str, owner: str, *, force: bool = False) -> bool:
        try:
            self._table.call(
                "release the lease",
                "delete_item",
                Key=_lease(cluster),
                ConditionExpression=_MINE if force else f"{_MINE} AND attribute_not_exists(knocks)",
                ExpressionAttributeValues={":me": {"S": owner}},
                ReturnValuesOnConditionCheckFailure="ALL_OLD",
            )
        except ConditionFailed as failed:
            return bool(failed.item.get("holder") != {"S": owner})
        return True

    def fence(self, cluster: str, owner: str, until: Time) -> None:
        self._fenced("check the lease", cluster, owner, [], until)

    def _fenced(
        self,
        what: str,
        cluster: str,
        owner: str,
        writes: Sequence[tuple[str, Item]],
        until: Time | None = None,
    ) -> None:
        values = {":me": {"S": owner}}
        lease = {
            "Key": _lease(cluster),
            "ConditionExpression": _MINE,
            "ExpressionAttributeValues": values,
        }
        if until is not None:
            values[":until"] = number(until)
            lease["UpdateExpression"] = "SET ends = :until"
        unpaused = {
            "Key": key(_own(cluster), "pause"),
            "ConditionExpression": "attribute_not_exists(pk)",
        }
        checks: list[tuple[str, Item]] = [
            ("ConditionCheck" if until is None else "Update", lease),
            ("ConditionCheck", unpaused),
        ]
        try:
            self._table.transact(what, [*checks, *writes][:MAX_TRANSACTION])
        except ConditionFailed as failed:
            if 0 in failed.positions:
                raise _lease_lost(cluster) from None
            if 1 in failed.positions:
                raise Fenced(f"{cluster} is paused") from None
            raise Conflict(f"could not {what}: it has changed since it was read") from None

    def read(self, cluster: str) -> Stored:
        found = self._table.query("read the ledger", "pk = :pk", {":pk": _own(cluster)})
        items = {one["sk"]["S"]: one for one in found}
        ledger = _ledger(items["ledger"]) if "ledger" in items else None
        self._routed[cluster] = _subjects(ledger) if isinstance(ledger, Ledger) else set()
        asked = (parsed(Request, one) for sk, one in items.items() if sk.startswith("request#"))
        # What cannot be read asks for nothing, and must not stop the repair.
        requests = filter(None, asked)
        standing = parsed(Standing, items.get("standing", {})) or Standing()
        return Stored(
            ledger=ledger,
            revision=integer_of(items.get("ledger", {}), "revision"),
            pause=_pause(items["pause"]) if "pause" in items else None,
            requests=tuple(sorted(requests, key=lambda request: (request.at, request.id))),
            standing=formats.unpack_standing(standing),
        )

    def write_ledger(self, cluster: str, owner: str, ledger: Ledger, revision: int) -> None:
        body, notes = formats.pack_ledger(ledger)
        stored = text_item(_own(cluster), "ledger", body, revision=revision + 1)
        put: Item = {"Item": stored | {"notes": {"S": notes}}}
        routed, subjects = self._routed.get(cluster, set()), _subjects(ledger)
        writes = [("Put", put | at_revision(revision)), ("Put", _pending_route(cluster, ledger))]
        # Routes that do not fit in the transaction are dropped: the sweep needs none.
        writes += [("Put", {"Item": key(route_key(s), cluster)}) for s in sorted(subjects - routed)]
        # A group keeps its route while it is empty, for the launch that ends that.
        gone = sorted(s for s in routed - subjects if s.startswith("i-"))
        writes += [("Delete", {"Key": key(route_key(s), cluster)}) for s in gone]
        self._fenced("write the ledger", cluster, owner, writes)
        self._routed[cluster] = subjects

    def mail(self, instance_ids: Collection[str], etcd: Collection[str]) -> dict[str, Mailbox]:
        return self._mailboxes.read(instance_ids, etcd)

    def write_assignment(self, cluster: str, owner: str, assignment: Assignment) -> None:
        pk, generation = mailbox_key(assignment.instance_id), assignment.generation
        put = {
            "Item": item(pk, "assignment", assignment, generation=generation),
            "ConditionExpression": "attribute_not_exists(generation) OR generation < :new",
            "ExpressionAttributeValues": {":new": number(generation)},
        }
        what = f"write the assignment of {assignment.instance_id}"
        self._fenced(what, cluster, owner, [("Put", put)])

    def write_grant(
        self, cluster: str, owner: str, instance_id: str, etcd: str, grant: Grant
    ) -> None:
        put = {"Item": item(mailbox_key(instance_id), f"grant#{etcd}", grant)}
        self._fenced(f"write the certificates of {instance_id}", cluster, owner, [("Put", put)])

    def forget_instance(self, instance_id: str, etcd: Collection[str]) -> None:
        keys = [key(mailbox_key(instance_id), sk) for sk in mailbox_items(etcd)]
        self._table.write_all(
            f"forget {instance_id}", [{"DeleteRequest": {"Key": k}} for k in keys]
        )
        self._mailboxes.forget(instance_id)

    def write_standing(self, cluster: str, standing: Standing) -> None:
        stored = item(_own(cluster), "standing", formats.pack_standing(standing))
        self._table.call("note what has been said", "put_item", Item=stored)

    def set_pause(self, cluster: str, pause: Pause | None) -> None:
        if pause is None:
            self._table.call("end the pause", "delete_item", Key=key(_own(cluster), "pause"))
        else:
            ends = {} if pause.until is None else {"ends": pause.until}
            self._table.call("pause", "put_item", Item=item(_own(cluster), "pause", pause, **ends))

    def end_pause(self, cluster: str, now: Time) -> bool:
        try:
            self._table.call(
                "end the pause",
                "delete_item",
                Key=key(_own(cluster), "pause"),
                ConditionExpression="ends <= :now",
                ExpressionAttributeValues={":now": number(now)},
            )
        except ConditionFailed:
            return False
        return True

    def put_request(self, cluster: str, request: Request) -> None:
        stored = item(_own(cluster), f"request#{request.id}", request)
        self._table.call("store the request", "put_item", Item=stored)

    def delete_request(self, cluster: str, request_id: str) -> None:
        stored = key(_own(cluster), f"request#{request_id}")
        self._table.call("delete the request", "delete_item", Key=stored)

    def append(self, cluster: str, entries: Sequence[Entry]) -> None:
        expires = int(time.time()) + _JOURNAL_SECONDS
        with self._appending:
            puts = []
            for entry in entries:
                self._stamp = max(self._stamp + 1, time.time_ns())
                cursor = f"{self._stamp:020d}-{os.urandom(2).hex()}"
                stored = item(f"journal#{cluster}", cursor, _clipped(entry), expires=expires)
                puts.append({"PutRequest": {"Item": stored}})
            self._table.write_all("write the journal", puts)

    def journal(self, cluster: str, after: str | None = None, limit: int = 200) -> list[Entry]:
        condition, values = "pk = :pk", {":pk": f"journal#{cluster}"}
        if after:
            condition, values[":after"] = "pk = :pk AND sk > :after", after
        found = self._table.query(
            "read the journal", condition, values, ScanIndexForward=bool(after), Limit=limit
        )
        entries = [_entry(one) for one in islice(found, limit)]
        return entries if after else entries[::-1]


def _own(cluster: str) -> str:
    return f"cluster#{cluster}"


def _lease(cluster: str) -> Item:
    return key(f"lease#{cluster}", "lease")


def _lease_lost(cluster: str) -> Fenced:
    return Fenced(f"the lease of {cluster} has passed to another run")


def _subjects(ledger: Ledger) -> set[str]:
    return {*ledger.instances, *(known.group for known in ledger.instances.values())}


def _pending_route(cluster: str, ledger: Ledger) -> Item:
    living = " ".join(i for i, known in ledger.instances.items() if known.gone_at is None)
    values = {"of": {"S": living}, "until": number(ledger.awaits_a_launch_until)}
    return {"Item": key(route_key(PENDING), cluster) | values}


def _ledger(stored: Item) -> Ledger | Unknown:
    return formats.unpack_ledger(formats.Packed(body_of(stored), body_of(stored, "notes")))


def _pause(stored: Item) -> Pause:
    unreadable = Pause(by="unknown", reason="the pause item cannot be read", at=0)
    pause = parsed(Pause, stored) or unreadable
    # Without this attribute, `end_pause` would never succeed.
    return pause if "ends" in stored else pause.but(until=None)


def _clipped(entry: Entry) -> Entry:
    def clip(text: str) -> str:
        # JSON from outside can carry half a surrogate pair, which cannot be stored.
        return text[:_MAX_ENTRY_TEXT].encode(errors="backslashreplace").decode()

    return entry.but(text=clip(entry.text), because=clip(entry.because), cursor=None)


def _entry(stored: Item) -> Entry:
    cursor = stored["sk"]["S"]
    if entry := parsed(Entry, stored):
        return entry.but(cursor=cursor)
    stamp = cursor[:20]
    at = int(stamp) / 1e9 if stamp.isdecimal() else 0
    return Entry(at=at, kind="warning", text="this entry cannot be read", cursor=cursor)
