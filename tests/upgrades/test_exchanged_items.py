"""What two versions exchange, field by field. A new field fails here until it has been judged."""

import json

import pytest

from requorum.model import formats
from requorum.model.base import Unknown
from requorum.model.intents import Setbacks
from requorum.model.journal import Held, Standing
from requorum.model.ledger import EtcdRecord, Ledger
from tests.upgrades.released_side import shapes

# The older side ignores a field that it does not know, and drops it when it writes the item again.
EXCHANGED = (
    "mail:Assignment", "mail:Grant", "mail:Report", "requests:Request", "requests:Pause",
    "requests:Wake", "orders:SnapshotOrder", "journal:Entry", "journal:Standing",
)  # fmt: skip
ANSWERS = (
    "answers:Status", "answers:PlanAnswer", "answers:Checkup", "answers:History", "answers:Receipt",
    "snapshots:Proposal",
)  # fmt: skip

# Each field that is newer than the release, or differs from it, and why that does no harm.
JUDGED = {
    "Assignment.protected": "a copy of what the ledger says, and written again",
    "Duty.trial": "waited for only from an agent with the feature, and only in format 1.1",
    "Duty.kubeadm": "only for a file that the release refuses, and an agent with the feature",
    "DutyReport.master": "sent only in answer to Duty.kubeadm",
    "Duty.backup": "sent only to an agent with the feature, and nothing waits for it",
    "DutyReport.backup": "advice",
    "Duty.trust": "only in format 1.1, and only an agent with the feature is restarted for it",
    "Duty.issuers": "an older agent never confirms it, and the move waits",
    "DutyReport.has_issuers": "sent only in answer to Duty.issuers",
    "DutyReport.renewed": "sent only in answer to Duty.kubeadm",
    "Restore.size": "without it, the agent finds out that the volume is too small by trying",
    "Grant.peer_ca": "granted only to an agent with the feature, and only in format 1.1",
    "Report.features": "the released functions ask for none",
    "Report.root_problem": "advice",
    "Report.clock_error": "advice",
    "Report.rehearsing": "sent only in answer to an order, which the release never gives",
    "SnapshotOrder.only_tells": "the release would take one snapshot more",
    "Data.version": "the released functions check no version of the data",
    "Data.replays_v2": "the same",
    "Data.is_unknown": "never sent: see unknown_data",
    "DutyReport.unknown_data": "the release sees no data, and waits",
    "DutyReport.room": "advice",
    "DutyReport.trial": "the released functions ask for none",
    "Pause.until": "the release keeps the pause until it is resumed",
    "Request.action": "the release leaves abort, off and on in the table, where they expire",
    "Request.notice": "stored only if set, and the release then leaves that request alone",
    "Standing.held": "a hold that has not paged is kept out of `holds`",
    "Standing.paged": "without it, every open hold counts as paged",
    "Standing.answered": "costs a page at most",
    "Standing.warned": "costs a page at most",
    "Standing.clocks": "they start afresh",
    "Standing.unsent": "the release sends a page where today's code would only publish",
}


def changed(released, paths):
    """The fields of released models that are not as they were: by name, as they are today."""
    before, today = released.ask("shapes", paths), shapes(paths)
    # A model whose only user has moved on to a subclass of it.
    gone = {name for name in before.keys() - today.keys() if not name.startswith("Announcement.")}
    assert gone == set()
    models = {name.partition(".")[0] for name in before}
    return before, {
        name: shape
        for name, shape in today.items()
        if name.partition(".")[0] in models and shape != before.get(name)
    }


def test_each_change_to_an_exchanged_item_has_been_judged(released):
    _, changes = changed(released, EXCHANGED)
    assert changes.keys() == JUDGED.keys()


@pytest.mark.parametrize("paths", [("ledger:Ledger",), ("config:ClusterConfig",), ANSWERS], ids=min)
def test_released_fields_keep_their_values_and_new_ones_have_defaults(released, paths):
    before, changes = changed(released, paths)
    assert [name for name, shape in changes.items() if name in before or shape["required"]] == []


def test_format_1_is_the_released_ledger(released):
    """A field too few would be read as its default, and one too many as corruption."""

    def paths(shape, model):
        for field, inner in shape.get("__all__", shape).items():
            yield (name := f"{model}.{field}")
            if inner is not True:
                text = json.dumps(before[name])
                yield from paths(inner, text.partition("#/$defs/")[2].partition('"')[0])

    before = released.ask("shapes", ["ledger:Ledger"])
    assert set(paths(formats._FORMAT_1, "Ledger")) == before.keys()


NOTED = Ledger(crowded_zone="a", etcd={"main": EtcdRecord(setbacks=Setbacks(damaged=("key",)))})


def test_notes_are_kept_beside_a_ledger_that_the_release_reads(released):
    packed = formats.pack_ledger(NOTED)
    assert released.ask("reads", "ledger:Ledger", [packed.body]) == [json.loads(packed.body)]
    assert formats.unpack_ledger(packed) == NOTED


@pytest.mark.parametrize("notes", ["", "{", "3", '{"later": 1}', '{"etcd": {"main": 3}}'])
def test_notes_that_cannot_be_read_are_forgotten(notes):
    packed = formats.pack_ledger(NOTED)._replace(notes=notes)
    assert formats.unpack_ledger(packed) == Ledger(etcd={"main": EtcdRecord()})


def test_a_later_format_is_refused_by_name():
    cause = "the ledger has format 1.2, and this stack reads 1 and 1.1"
    assert formats.unpack_ledger(formats.Packed('{"format": 1.2}')) == Unknown(cause=cause)


def test_the_release_pages_for_a_hold_that_has_not_paged_yet(released):
    codes = {"quorum-lost:main": "quorum-lost", "unreachable:main/c": "unreachable"}
    held = dict.fromkeys(codes, Held(evidence="", next="", since=1))
    standing = Standing(holds=codes, held=held, paged={"hold unreachable:main/c": None})
    stored = formats.pack_standing(standing)
    (read,) = released.ask("reads", "journal:Standing", [stored.model_dump_json()])
    assert list(read["holds"]) == ["unreachable:main/c"]
    assert formats.unpack_standing(stored) == standing


@pytest.mark.parametrize("others", [{}, {"peer_ca": True}], ids=["1", "1.1"])
def test_an_awaited_snapshot_is_a_note_in_either_format(others):
    ledger = Ledger(etcd={"main": EtcdRecord(unsaved_since=5, **others)})
    packed = formats.pack_ledger(ledger)
    assert "unsaved_since" not in packed.body
    assert formats.unpack_ledger(packed) == ledger
