import json
import time

import pytest

from requorum.adapters.aws.routes import TableRoutes
from requorum.adapters.aws.store import TableStore
from requorum.model.base import Unknown
from requorum.model.errors import Conflict, Fenced, Refused, Unavailable
from requorum.model.journal import Entry, Held, Standing
from requorum.model.ledger import EtcdRecord, KnownInstance, Ledger, Seat, SlotRecord, SwitchedOff
from requorum.model.mail import MAX_REPORT_BYTES, Assignment, Grant, Report
from requorum.model.requests import Pause, Request

PAUSE = Pause(by="ops", reason="moving", at=1)
GRANT = Grant(ca="pem", issued={})


@pytest.fixture
def store(aws, table):
    store = TableStore(aws.clients, table)
    assert store.acquire("prod", "me", 100, 110)
    return store


@pytest.fixture
def put(aws, table):
    def put(pk, sk, body):
        body = {"S": body} if isinstance(body, str) else body
        item = {"pk": {"S": pk}, "sk": {"S": sk}, "body": body}
        aws.clients.dynamodb.put_item(TableName=table, Item=item)

    return put


def ledger_of(*instance_ids):
    return Ledger(instances={one: KnownInstance(group="masters") for one in instance_ids})


def assignment(generation):
    return Assignment(cluster="prod", instance_id="i-1", generation=generation, duties={})


def report(instance_id, **fields):
    return json.dumps({"instance_id": instance_id, "at": time.time()} | fields)


FENCED = {
    "fence": lambda store: store.fence("prod", "me", 200),
    "ledger": lambda store: store.write_ledger("prod", "me", Ledger(), 0),
    "assignment": lambda store: store.write_assignment("prod", "me", assignment(1)),
    "grant": lambda store: store.write_grant("prod", "me", "i-1", "main", GRANT),
}


def test_a_lease_is_exclusive_until_it_ends(store):
    assert not store.acquire("prod", "other", 109, 120)
    assert store.acquire("test", "other", 109, 120)
    store.fence("prod", "me", 130)
    assert not store.acquire("prod", "other", 129, 140)
    assert store.acquire("prod", "other", 131, 140)
    with pytest.raises(Fenced):
        store.renew("prod", "me", 150)
    assert store.release("prod", "me", force=True)
    assert not store.acquire("prod", "third", 132, 140)


def test_a_knock_is_never_lost(store):
    assert [store.request_wakeup("prod"), store.request_wakeup("prod")] == [1, 2]
    store.fence("prod", "me", 120)
    assert not store.release("prod", "me")
    assert store.wakeup_requests("prod") == 2
    assert [store.renew("prod", "me", 130), store.renew("prod", "me", 130)] == [True, False]
    assert store.release("prod", "me")
    assert (store.request_wakeup("prod"), store.wakeup_requests("prod")) == (0, None)


@pytest.mark.parametrize("write", FENCED.values(), ids=FENCED)
def test_a_pause_or_a_lost_lease_stops_a_write(store, write):
    store.set_pause("prod", PAUSE)
    with pytest.raises(Fenced, match="paused"):
        write(store)
    assert store.renew("prod", "me", 110) is False
    store.set_pause("prod", None)
    assert store.acquire("prod", "other", 111, 120)
    with pytest.raises(Fenced, match="another run"):
        write(store)
    box = store.mail(["i-1"], ["main"])["i-1"]
    assert (store.read("prod").ledger, box.assignment, box.grants) == (None, None, {})


def test_writes_that_collide_are_tried_again(aws, store):
    reasons = {"CancellationReasons": [{"Code": "TransactionConflict"}, {"Code": "None"}]}
    aws.fail("TransactWriteItems", "TransactionCanceledException", more=reasons, times=2)
    aws.fail("UpdateItem", "TransactionConflictException")
    store.write_ledger("prod", "me", Ledger(), 0)
    assert (store.read("prod").revision, store.request_wakeup("prod")) == (1, 1)


def test_everything_comes_back_in_one_call(aws, store):
    ledger = Ledger(etcd={"main": EtcdRecord(cluster_id="ffffffffffffffff")})
    requests = [Request(id=name, action="resume", by="ops", at=at) for at, name in enumerate("cba")]
    store.write_ledger("prod", "me", ledger, 0)
    store.set_pause("prod", PAUSE)
    store.write_standing("prod", Standing(incident="x"))
    for request in requests:
        store.put_request("prod", request)
    store.delete_request("prod", "b")
    aws.calls.clear()
    stored = store.read("prod")
    assert (stored.ledger, stored.revision, stored.pause) == (ledger, 1, PAUSE)
    assert (stored.requests, stored.standing.incident) == ((requests[0], requests[2]), "x")
    assert [(name, call["ConsistentRead"]) for name, call in aws.calls] == [("Query", True)]


@pytest.mark.parametrize("stale", [0, 1, 3])
def test_a_ledger_replaces_only_the_one_that_was_read(store, stale):
    store.write_ledger("prod", "me", Ledger(), 0)
    store.write_ledger("prod", "me", ledger_of("i-1"), 1)
    with pytest.raises(Conflict):
        store.write_ledger("prod", "me", Ledger(), stale)
    assert store.read("prod").ledger == ledger_of("i-1")


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ('{"format": 1, "slots"', "corrupt"),
        ("{}", "corrupt"),
        ("[1]", "corrupt"),
        ({"N": "1"}, "corrupt"),
        ('{"format": 1, "slots": 3}', "corrupt: slots"),
        ('{"format": 2}', "has format 2"),
    ],
)
def test_a_bad_ledger_is_unknown_and_a_bad_pause_is_a_pause(store, put, body, cause):
    for sk in ("ledger", "pause", "standing", "request#x"):
        put("cluster#prod", sk, body)
    stored = store.read("prod")
    assert isinstance(stored.ledger, Unknown)
    assert cause in stored.ledger.cause
    assert (stored.pause.by, stored.requests, stored.standing) == ("unknown", (), Standing())


@pytest.mark.parametrize(("until", "ends"), [(None, False), (101, False), (100, True)])
def test_only_a_pause_whose_time_is_up_is_ended(store, until, ends):
    store.set_pause("prod", pause := PAUSE.but(until=until))
    assert store.end_pause("prod", 100) is ends
    assert store.read("prod").pause == (None if ends else pause)


def test_routes_follow_the_ledger(aws, table, store):
    routes = TableRoutes(aws.clients, table)
    store.write_ledger("prod", "me", ledger_of("i-1", "i-2"), 0)
    later = TableStore(aws.clients, table)
    later.write_ledger("prod", "me", ledger_of("i-2", "i-3"), later.read("prod").revision)
    found = [routes.clusters_of(subject) for subject in ("i-1", "i-2", "i-3", "masters", "other")]
    assert found == [[], ["prod"], ["prod"], ["prod"], []]


def short_of_one(**changes):
    ledger = ledger_of("i-1")
    lost = {"i-2": KnownInstance(group="masters", gone_at=1000)}
    slots = {"a": SlotRecord(instance_id="i-1"), "b": SlotRecord()}
    return ledger.but(
        **{"mode": "managed", "instances": ledger.instances | lost, "slots": slots} | changes
    )


@pytest.mark.parametrize(
    ("changes", "at", "woken"),
    [
        ({}, 1299, ["prod"]),
        ({}, 1300, []),
        ({"slots": {"a": SlotRecord(instance_id="i-1")}}, 1001, []),
        ({"mode": "remove-only"}, 1001, []),
        ({"etcd": {"main": EtcdRecord(seats={"a": Seat(peer_url="https://a")})}}, 1001, []),
        ({"off": SwitchedOff(by="ops", since=1, capacities={})}, 1001, []),
    ],
    ids=["short", "for too long", "whole", "no agent", "no names", "off"],
)
def test_a_pending_stranger_wakes_only_a_cluster_with_a_name_to_give(
    aws, table, store, changes, at, woken
):
    store.write_ledger("prod", "me", short_of_one(), 0)
    store.write_ledger("prod", "me", short_of_one(**changes), 1)
    routes = TableRoutes(aws.clients, table)
    assert routes.clusters_awaiting("i-9", at) == woken
    assert routes.clusters_awaiting("i-1", at) == ["prod"]


def test_a_burst_of_pending_strangers_wakes_a_cluster_every_few_seconds(aws, table, store):
    store.write_ledger("prod", "me", short_of_one(), 0)
    routes = TableRoutes(aws.clients, table)
    woken = [at for at in (1001, 1001, 1003, 1004, 1005) if routes.clusters_awaiting("i-9", at)]
    assert woken == [1001, 1004]
    assert routes.clusters_awaiting("i-1", 1005) == ["prod"]


def test_a_pending_stranger_wakes_none_of_many_clusters_that_are_short(aws, table, store):
    found = []
    for name in ("one", "two", "three"):
        assert store.acquire(name, "me", 100, 110)
        store.write_ledger(name, "me", short_of_one(), 0)
        found.append(TableRoutes(aws.clients, table).clusters_awaiting("i-9", 1001))
    assert found == [["one"], ["one", "two"], []]


def test_a_ledger_too_large_to_store_is_refused(store):
    with pytest.raises(Refused, match="the limit is"):
        store.write_ledger("prod", "me", ledger_of(*(f"i-{n}" for n in range(3000))), 0)


def test_a_generation_only_rises(store):
    store.write_assignment("prod", "me", assignment(2))
    store.write_grant("prod", "me", "i-1", "main", GRANT)
    for generation in (1, 2):
        with pytest.raises(Conflict):
            store.write_assignment("prod", "me", assignment(generation))
    box = store.mail(["i-1"], ["main", "events"])["i-1"]
    assert (box.assignment, box.grants) == (assignment(2), {"main": GRANT})
    store.forget_instance("i-1", ["main", "events"])
    box = store.mail(["i-1"], ["main"])["i-1"]
    assert (box.assignment, box.grants) == (None, {})


def test_warm_mail_is_one_consistent_call_whatever_the_roles(aws, store, put):
    roles = {"i-1": "AROAONE", "i-2": "AROAONE", "i-3": "AROATWO"}
    for instance_id, role in roles.items():
        put(f"{role}:{instance_id}", f"report#{instance_id}", report(instance_id, new_field=1))
    cold = store.mail(roles, ["main"])
    aws.calls.clear()
    assert store.mail(roles, ["main"]) == cold
    assert [box.report.instance_id for box in cold.values()] == list(roles)
    ((name, call),) = aws.calls
    assert (name, call["RequestItems"]["table"]["ConsistentRead"]) == ("BatchGetItem", True)


def test_a_report_filed_by_another_instance_does_not_count(store, put):
    for author in ("AROAONE:i-2", "AROAONE:xi-1", "i-1"):
        put(author, "report#i-1", report("i-1"))
    assert store.mail(["i-1"], [])["i-1"].report is None


def test_an_instance_that_gets_another_role_is_heard_again(store, put):
    put("AROAOLD:i-1", "report#i-1", report("i-1", at=time.time() - 600, generation=1))
    assert store.mail(["i-1"], [])["i-1"].report.generation == 1
    put("AROANEW:i-1", "report#i-1", report("i-1", generation=2))
    assert store.mail(["i-1"], [])["i-1"].report.generation == 2


@pytest.mark.parametrize(
    ("body", "problem"),
    [
        ("{", "Invalid JSON"),
        (report("i-1", generation=-1), "generation"),
        (report("i-2"), "another instance"),
        (report("i-1", format=2), "upgrade the stack"),
        (report("i-1", pad="x" * MAX_REPORT_BYTES), "the limit is"),
    ],
    ids=["torn", "field", "name", "format", "size"],
)
def test_a_bad_report_spoils_no_other(store, put, body, problem):
    put("AROA:i-1", "report#i-1", body)
    put("AROA:i-2", "report#i-2", report("i-2"))
    mail = store.mail(["i-1", "i-2"], ["main"])
    assert mail["i-1"].report is None
    assert problem in mail["i-1"].report_problem
    assert isinstance(mail["i-2"].report, Report)


def test_a_partial_batch_is_never_taken_for_the_whole(aws, store, monkeypatch):
    monkeypatch.setattr("requorum.adapters.aws.clients.random.uniform", lambda *_: 0)
    store.write_assignment("prod", "me", assignment(1))
    left = {"table": {"Keys": [{"pk": {"S": "instance#i-1"}, "sk": {"S": "assignment"}}]}}
    aws.answer("BatchGetItem", {"Responses": {}, "UnprocessedKeys": left}, times=9)
    with pytest.raises(Unavailable):
        store.mail(["i-1"], [])
    assert store.mail(["i-1"], [])["i-1"].assignment == assignment(1)


def test_the_journal_keeps_its_order_and_can_be_followed(store):
    store.append("prod", [Entry(at=100 - n, kind="step", text=str(n)) for n in range(60)])
    store.append("test", [Entry(at=1, kind="step", text="elsewhere")])
    newest = store.journal("prod", limit=3)
    assert [entry.text for entry in newest] == ["57", "58", "59"]
    first = store.journal("prod")[0]
    assert [entry.text for entry in store.journal("prod", first.cursor, 2)] == ["1", "2"]
    assert store.journal("prod", newest[-1].cursor) == []


def test_no_entry_can_block_the_journal(store, put):
    store.append("prod", [Entry(at=1, kind="step", text="x").but(because="\ud800" + "y" * 10**6)])
    put("journal#prod", "9" * 20, '{"kind": "from a later version"}')
    long, unreadable = store.journal("prod")
    assert long.because.startswith("\\ud800yyy")
    assert unreadable.text == "this entry cannot be read"


@pytest.mark.parametrize("record", [EtcdRecord(differing_replaced_at=5), EtcdRecord(split="why")])
def test_notes_and_later_fields_are_read_back(store, record):
    ledger = Ledger(etcd={"main": record})
    standing = Standing(
        holds={"shared:prod": "shared"}, held={"shared:prod": Held(evidence="", next="", since=1)}
    )
    store.write_ledger("prod", "me", ledger, 0)
    store.write_standing("prod", standing)
    assert (store.read("prod").ledger, store.read("prod").standing) == (ledger, standing)
