"""The ledger and the standing as they are stored, so that the first release can take over again.

That release calls a ledger corrupt if it has any field that it does not know. So while it would
miss nothing that it has to obey, it gets format 1 exactly. Otherwise it gets a format that it
refuses by name. A field that is listed nowhere here counts as one that has to be obeyed.
"""

from typing import Any, NamedTuple

from pydantic import ValidationError
from pydantic_core import from_json, to_json

from requorum.model.base import Unknown
from requorum.model.journal import Standing
from requorum.model.ledger import FORMAT, Ledger

# Format 1 with later fields.
EXTENDED = 1.1


def _only(names: str = "", **nested: Any) -> dict[str, Any]:
    return dict.fromkeys(names.split(), True) | nested


def _each(names: str = "", **nested: Any) -> dict[str, Any]:
    return {"__all__": _only(names, **nested)}


# As released. Nothing is ever added to it.
_FORMAT_1 = _only(
    "format mode blind_since",
    instances=_each(
        "group zone ip node_name missing_since missing_reads gone_at hooked_at warned_at evicted "
        "protected"
    ),
    slots=_each("instance_id bound_at attempts leaving_since drained retiring new unnamed_at"),
    verdicts=_each("at accepted message"),
    etcd=_each(
        "cluster_id version peer_urls bootstrap_token former_clusters min_revision rejected "
        "no_quorum_since upgrade_since full_since",
        seats=_each(
            "member_id holder untraced traced_at learner ran_on volume_id volume_tags "
            "volume_missing_since joining removing discard down_since cut_off_since",
            creating=_only("token zone"),
            attaching=_only("instance_id volume_id device since failed_devices"),
        ),
        founding=_only("kind token slot instance_id since snapshot_key origin set_aside"),
        recovery=_only("token since by origin snapshot_key volume_id"),
    ),
)

# What an older release may forget: it is learnt again, or costs a repeated warning or check.
_NOTES = _only(
    "former_mode crowded_zone",
    instances=_each("member_name node_uid notices rerooting"),
    etcd=_each("differing_replaced_at setbacks unsaved_since", settings=_only("good")),
)
# Those of them that a release which reads format 1.1 may not know, and would call corrupt there.
_LATER_NOTES = _only(etcd=_each("unsaved_since"))


class Packed(NamedTuple):
    """Two attributes of one item. A release that knows only `body` drops `notes` when it writes,
    so they are never older than it."""

    body: str
    notes: str = "{}"


def pack_ledger(ledger: Ledger) -> Packed:
    whole = ledger.model_dump(mode="json")
    plain = Packed(
        ledger.model_dump_json(include=_FORMAT_1),
        ledger.model_dump_json(include=_NOTES, exclude_defaults=True),
    )
    if unpack_ledger(plain).model_dump(mode="json") == whole:
        return plain
    extended = ledger.model_dump(mode="json", exclude=_LATER_NOTES) | {"format": EXTENDED}
    return Packed(to_json(extended).decode(), plain.notes)


def unpack_ledger(packed: Packed) -> Ledger | Unknown:
    try:
        fields = from_json(packed.body)
        # Every field has a default, so without this `{}` would pass for an empty ledger.
        written = fields["format"]
    except (ValueError, LookupError, TypeError):
        return Unknown(cause="the ledger is corrupt: it is not JSON with a format")
    if written not in (FORMAT, EXTENDED):
        known = f"{FORMAT} and {EXTENDED}"
        return Unknown(cause=f"the ledger has format {written!r:.20}, and this stack reads {known}")
    fields["format"] = FORMAT
    try:
        ledger = Ledger.model_validate(fields)
    except ValidationError as error:
        first = error.errors()[0]
        field = ".".join(map(str, first["loc"]))
        return Unknown(cause=f"the ledger is corrupt: {field:.200}: {first['msg']}")
    try:
        return Ledger.model_validate(_merged(fields, from_json(packed.notes)))
    except ValueError:
        # A later release's notes, which this one may forget in its turn.
        return ledger


def _merged(fields: Any, notes: Any) -> Any:
    if not (isinstance(fields, dict) and isinstance(notes, dict)):
        return notes
    return fields | {name: _merged(fields.get(name), note) for name, note in notes.items()}


def pack_standing(standing: Standing) -> Standing:
    """The first release takes every key of `holds` for paged, and would never page for it."""
    unpaged = {key for key in standing.held if f"hold {key}" not in standing.paged}
    return standing.but(holds={k: code for k, code in standing.holds.items() if k not in unpaged})


def unpack_standing(stored: Standing) -> Standing:
    return stored.but(holds={key: key.partition(":")[0] for key in stored.held} | stored.holds)
