"""Which clusters an instance or a group belongs to.

EC2's events carry no tags, and a terminated instance soon has none. So the table keeps a route
for each instance in a ledger and for its group, written in one transaction with that ledger.

An instance that is still pending is in no ledger yet, and its group says nothing until it runs.
So every cluster also has an item in one partition, which answers for those in a single read.
"""

from typing import Any

from requorum.adapters.aws.clients import Clients, translated
from requorum.model.base import Time

# No group's name has a colon.
PENDING = ":pending"
# When a zone fails, every launch would wake every cluster, just as AWS throttles them.
_MOST_AWAITING = 2
# Workers are launched by the hundred. A replacement that is passed over wakes it once it runs.
_SECONDS_APART = 3


def route_key(subject: str) -> str:
    return f"route#{subject}"


class TableRoutes:
    def __init__(self, clients: Clients, table: str) -> None:
        self._clients = clients
        self._table = table
        self._guessed_at: Time = 0

    def clusters_of(self, subject: str) -> list[str]:
        """`subject` is an instance's ID or a group's name. One read."""
        return [item["sk"]["S"] for item in self._read(subject, subject)]

    def clusters_awaiting(self, instance_id: str, at: Time) -> list[str]:
        """Those that a pending instance is of, or may be the replacement for. One read."""
        items = {item["sk"]["S"]: item for item in self._read(PENDING, instance_id)}
        own = [name for name, item in items.items() if instance_id in item["of"]["S"].split()]
        short = [name for name, item in items.items() if at < float(item["until"]["N"])]
        if own or not 0 < len(short) <= _MOST_AWAITING or at < self._guessed_at + _SECONDS_APART:
            return own
        self._guessed_at = at
        return short

    def _read(self, subject: str, about: str) -> list[dict[str, Any]]:
        with translated(f"find the cluster of {about}"):
            found = self._clients.dynamodb.query(
                TableName=self._table,
                KeyConditionExpression="pk = :pk",
                ExpressionAttributeValues={":pk": {"S": route_key(subject)}},
                ConsistentRead=True,
            )
        return list(found["Items"])
