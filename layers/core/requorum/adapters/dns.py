"""Route 53."""

import re
from collections.abc import Collection
from typing import TYPE_CHECKING, Literal

from botocore.exceptions import ClientError

from requorum.adapters.aws import Clients, code_of, says, translated
from requorum.model.errors import Conflict
from requorum.model.observation import RecordKey, RecordSet
from requorum.model.steps import ChangeRecords
from requorum.model.values import dns_name

if TYPE_CHECKING:
    from mypy_boto3_route53.type_defs import ChangeTypeDef, ResourceRecordSetOutputTypeDef

# Enough for a cluster's names when they lie together, and small when they lie in a crowd.
_PAGE = "50"
# An InvalidChangeBatch that says one of these is no race, and reading again will not help.
_LASTING = ("not permitted", "protect")


class Route53:
    def __init__(self, clients: Clients) -> None:
        self._clients = clients
        # By zone and names, those that `sample` has yet to reach in its present round.
        self._due: dict[tuple[str, frozenset[str]], frozenset[str]] = {}

    def records(self, zone_id: str, keys: Collection[RecordKey]) -> dict[RecordKey, RecordSet]:
        """Jumps to the first name that is still open, so a large zone is never walked."""
        open_names = {dns_name(name) for name, _ in keys}
        found: dict[RecordKey, RecordSet] = {}
        while open_names:
            more, read, _ = self._page(zone_id, keys, min(open_names, key=_position))
            found |= more
            open_names -= read
        return found

    def sample(
        self, zone_id: str, keys: Collection[RecordKey]
    ) -> tuple[dict[RecordKey, RecordSet], frozenset[str]]:
        names = frozenset(dns_name(name) for name, _ in keys)
        due = self._due.pop((zone_id, names), None) or names
        found, read, cut_at = self._page(zone_id, keys, min(due, key=_position))
        if any(cut_at is None or _position(name) < _position(cut_at) for name in due - read):
            # The page should have held it, so it seems to be missing.
            return self.records(zone_id, keys), frozenset()
        self._due[zone_id, names] = due - read
        return found, names - read

    def _page(
        self, zone_id: str, keys: Collection[RecordKey], first: str
    ) -> tuple[dict[RecordKey, RecordSet], set[str], str | None]:
        """The wanted sets from `first` on, the names read in full, and where the page was cut."""
        with translated(f"read zone {zone_id}"):
            listed, cut_at = self._list(zone_id, first)
        wanted = {(dns_name(name), kind) for name, kind in keys}
        found: dict[RecordKey, RecordSet] = {}
        for raw in listed:
            name, kind = _name(raw["Name"]), raw["Type"]
            if kind in ("A", "AAAA", "SRV") and (name, kind) in wanted:
                found[name, kind] = RecordSet(
                    name=name,
                    type=kind,
                    ttl=raw.get("TTL", 0),
                    values=tuple(value["Value"] for value in raw.get("ResourceRecords", [])),
                    special="AliasTarget" in raw or "SetIdentifier" in raw,
                )
        # A name is called absent only when a listing began at it, whatever the order was.
        return found, {first} | {_name(raw["Name"]) for raw in listed} - {cut_at}, cut_at

    def _list(
        self, zone_id: str, name: str
    ) -> tuple[list["ResourceRecordSetOutputTypeDef"], str | None]:
        """All the sets of `name` and some that follow, and the name at which the list was cut."""
        route53 = self._clients.route53
        page = route53.list_resource_record_sets(
            HostedZoneId=zone_id, StartRecordName=f"{name}.", MaxItems=_PAGE
        )
        listed = list(page["ResourceRecordSets"])
        while page["IsTruncated"] and _name(page["NextRecordName"]) == name:
            position = {
                key.replace("Next", "Start"): value
                for key, value in page.items()
                if key.startswith("NextRecord")
            }
            page = route53.list_resource_record_sets(
                HostedZoneId=zone_id,
                MaxItems=_PAGE,
                **position,  # type: ignore[arg-type]
            )
            listed += page["ResourceRecordSets"]
        return listed, _name(page["NextRecordName"]) if page["IsTruncated"] else None

    def apply(self, step: ChangeRecords) -> None:
        changes = []
        for swap in step.swaps:
            if swap.old:
                changes.append(_change("DELETE", swap.old))
            changes.append(_change("CREATE", swap.new))
        with translated(step.text):
            try:
                self._clients.route53.change_resource_record_sets(
                    HostedZoneId=step.zone_id,
                    ChangeBatch={"Comment": "requorum", "Changes": changes},
                )
            except ClientError as error:
                if code_of(error) != "InvalidChangeBatch" or says(error, *_LASTING):
                    raise
                raise Conflict(f"could not {step.text}: the records have changed") from error


def _name(listed: str) -> str:
    return dns_name(re.sub(r"\\([0-7]{3})", lambda escape: chr(int(escape[1], 8)), listed))


def _position(name: str) -> str:
    return ".".join(reversed(name.split("."))) + "."


def _change(action: Literal["CREATE", "DELETE"], record: RecordSet) -> "ChangeTypeDef":
    return {
        "Action": action,
        "ResourceRecordSet": {
            "Name": f"{record.name}.",
            "Type": record.type,
            "TTL": record.ttl,
            "ResourceRecords": [{"Value": value} for value in record.values],
        },
    }
