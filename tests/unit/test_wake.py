"""The event functions' decisions, on the payloads in events/."""

import copy
import json
import threading
from collections import Counter
from dataclasses import replace
from pathlib import Path

import pytest
from aws_lambda_powertools.utilities.parser.models import EventBridgeModel
from hypothesis import given, settings
from hypothesis import strategies as st

from requorum.model import operations, payloads, triggers
from requorum.model.errors import BadInput, Unavailable
from requorum.model.requests import Wake
from requorum.workflows.wake import Waker

EVENTS = Path(__file__).parents[2] / "events"
MASTER = "i-0c39f1e2d4a5b6c78"
PAYLOADS = {
    path.stem: (path.parent.name, json.loads(path.read_text()))
    for path in sorted(EVENTS.glob("*_events/*.json"))
    if path.stem not in ("sweep", "snapshots")
}
ABOUT_A_MASTER = sorted(PAYLOADS.keys() - {"test-notification"})


class Stack:
    def __init__(self, routes=None):
        self.routes = {MASTER: ["prod"], "prod-masters": ["prod"]} if routes is None else routes
        self.reads, self.wakes, self.snapshots, self.sleeps = [], [], [], []
        self.waker = Waker(self.read, self.wake, self.snapshots.append, self.sleeps.append)

    def read(self, subject):
        self.reads.append(subject)
        return self.routes.get(subject, [])

    def wake(self, payload):
        self.wakes.append(Wake.model_validate_json(json.dumps(payload)))

    def send(self, name, event=None):
        function, sample = PAYLOADS[name]
        return {
            "instance_events": self.waker.for_instance_event,
            "lifecycle_events": self.waker.for_group_event,
            "cloudwatch_events": lambda e: self.waker.for_alarm(
                payloads.parse(triggers.Envelope, e)
            ),
        }[function](sample if event is None else event)


def changed(name, **detail):
    event = copy.deepcopy(PAYLOADS[name][1])
    event["detail"] |= {key.replace("_", "-"): value for key, value in detail.items()}
    return event


@pytest.mark.parametrize("name", sorted(set(ABOUT_A_MASTER) - {"rebalance"}))
def test_an_event_about_a_master_wakes_its_cluster_in_full(name):
    stack = Stack()
    assert stack.send(name) == ["prod"]
    (wake,) = stack.wakes
    assert (wake.cluster, wake.skim, wake.only) == ("prod", False, None)
    carried = {"spot-interruption": "warning", "health-retirement": "warning"}
    carried["status-check-alarm"] = "alarm"
    assert (wake.request and (wake.request.action, wake.request.instance_id)) == (
        (carried[name], MASTER) if name in carried else None
    )


@pytest.mark.parametrize("name", ABOUT_A_MASTER)
def test_an_event_about_a_stranger_costs_one_read(name):
    stack = Stack(routes={})
    assert stack.send(name) == []
    assert (len(stack.reads), stack.wakes, stack.snapshots) == (1, [], [])


def test_a_rebalance_recommendation_causes_only_a_snapshot():
    stack = Stack()
    stack.send("rebalance")
    assert (stack.wakes, [order["cluster"] for order in stack.snapshots]) == ([], ["prod"])


def test_a_test_notification_and_an_unknown_type_are_accepted_unread():
    stack = Stack()
    stack.send("test-notification")
    for name in ("terminated", "launch-hook"):
        stack.send(name, PAYLOADS[name][1] | {"detail-type": "Something New"})
    assert (stack.reads, stack.wakes) == ([], [])


def test_an_unknown_field_or_state_is_a_reason_to_look():
    assert Stack().send("terminated", changed("terminated", state="melted", new=[1])) == ["prod"]


def test_a_repeated_warning_is_the_same_request():
    stack = Stack()
    stack.send("spot-interruption")
    stack.send("spot-interruption")
    stack.send("health-retirement")
    stack.send("health-retirement", PAYLOADS["health-retirement"][1] | {"id": "a reminder"})
    assert sorted(Counter(wake.request.id for wake in stack.wakes).values()) == [2, 2]


def test_what_is_not_scheduled_or_is_no_failed_status_check_asks_for_nothing():
    stack = Stack()
    stack.send("health-retirement", changed("health-retirement", eventTypeCategory="issue"))
    stack.send("status-check-alarm", changed("status-check-alarm", state={"value": "OK"}))
    busy = json.dumps(changed("status-check-alarm")).replace("StatusCheckFailed", "CPUUtilization")
    stack.send("status-check-alarm", json.loads(busy))
    assert [wake.request for wake in stack.wakes] == [None] * 3


@pytest.mark.parametrize(
    "configuration", [{"alarmRule": "ALARM(a)"}, {"metrics": [{"expression": "m1 + m2"}]}]
)
def test_an_alarm_about_no_instance_is_accepted(configuration):
    event = changed("status-check-alarm", configuration=configuration)
    assert Stack().send("status-check-alarm", event) == []


def test_a_health_event_reaches_every_cluster_that_it_names():
    stack = Stack({MASTER: ["prod"], "i-0123456789abcdef0": ["test"]})
    entities = [{"entityValue": name} for name in ("i-0123456789abcdef0", "vol-1", "UNKNOWN")]
    event = changed("health-retirement", affectedEntities=entities)
    assert stack.send("health-retirement", event) == ["prod", "test"]


@pytest.mark.parametrize(
    ("name", "event", "field"),
    [
        ("terminated", changed("terminated", instance_id="i-*"), "detail.instance-id"),
        ("terminated", changed("terminated", state=None), "detail.state"),
        ("terminated", changed("terminated") | {"detail": "text"}, "detail"),
        ("terminated", changed("terminated") | {"time": "yesterday"}, "time"),
        ("terminated", {}, "detail-type"),
        ("terminated", [], "event"),
        ("launch-hook", changed("launch-hook", AutoScalingGroupName=""), "detail.AutoScalingG"),
        ("status-check-alarm", changed("status-check-alarm", state={}), "detail.state.value"),
    ],
)
def test_a_malformed_event_is_refused_by_the_name_of_its_field(name, event, field):
    stack = Stack()
    with pytest.raises(BadInput, match=f"^{field}"):
        stack.send(name, event)
    assert stack.wakes == []


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters())
    | st.sampled_from([MASTER, "x" * 5000, "0001-01-01T00:00:00+23:59", "\ud800"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=4,
)  # fmt: skip


def places(value):
    keys = value if isinstance(value, dict) else range(len(value)) if type(value) is list else ()
    for key in keys:
        yield value, key
        yield from places(value[key])


@settings(max_examples=500, deadline=None)
@given(st.sampled_from(sorted(PAYLOADS)), st.data())
@pytest.mark.slow
def test_a_damaged_event_is_refused_or_wakes_only_its_own_cluster(name, data):
    event = copy.deepcopy(PAYLOADS[name][1])
    holder, key = data.draw(st.sampled_from(list(places(event))))
    if data.draw(st.booleans()):
        del holder[key]
    else:
        holder[key] = data.draw(JSON)
    stack = Stack()
    try:
        assert stack.send(name, event) in ([], ["prod"])
    except BadInput as error:
        assert ": " in str(error)
        assert (stack.wakes, stack.snapshots) == ([], [])


def test_idle_sweeps_of_100_clusters_take_turns_at_route_53():
    names = [f"cluster-{number}" for number in range(100)]
    readers = []
    for minute in range(13):
        stack = Stack()
        assert stack.waker.sweep(names, 1_700_000_000 + 60 * minute) == sorted(names)
        reading = [wake.cluster for wake in stack.wakes if not wake.skim]
        # At three calls each, against a tenth of 5 calls a second.
        assert 3 * len(reading) < 5 * 60 / 10
        readers += reading
    assert sorted(readers) == sorted(names)


def test_a_few_clusters_have_their_records_read_by_every_sweep():
    stack = Stack()
    assert stack.waker.sweep([], 0) == []
    for minute in range(3):
        stack.waker.sweep(["a", "b", "c"], 60 * minute)
    assert [wake.skim for wake in stack.wakes] == [False] * 9


@pytest.mark.parametrize(("clusters", "seconds"), [(4, 0), (100, 24), (1000, 39)])
def test_a_large_sweep_is_spread_over_less_than_a_minute(clusters, seconds):
    stack = Stack()
    stack.waker.sweep([str(number) for number in range(clusters)], 0)
    assert (len(stack.wakes), sum(stack.sleeps)) == (clusters, seconds)


def test_a_stuck_wake_up_delays_no_other_and_is_reported():
    others = threading.Barrier(4, timeout=60)

    def start(payload):
        others.wait()
        if payload["cluster"] == "a":
            raise Unavailable("throttled")

    with pytest.raises(Unavailable, match="1 of 4 wake-ups failed: throttled"):
        Waker(list, start, start, pytest.fail).sweep(["a", "b", "c", "d"], 0)


@pytest.mark.parametrize("name", ABOUT_A_MASTER)
def test_a_sample_is_an_eventbridge_event(name):
    assert EventBridgeModel.model_validate(PAYLOADS[name][1]).source.startswith("aws.")


def test_every_action_has_a_sample_that_operate_accepts():
    samples = [json.loads(path.read_text()) for path in EVENTS.glob("operate/*.json")]
    assert {type(operations.parse(one)) for one in samples} == set(operations.ACTIONS.values())


def test_a_pending_instance_costs_one_read_and_is_not_named_as_the_cause():
    stack, asked = Stack(), []
    waker = replace(stack.waker, clusters_awaiting=lambda *given: asked.append(given) or ["prod"])
    event = changed("running", state="pending", instance_id="i-0123456789abcdef0")
    assert waker.for_instance_event(event) == ["prod"]
    assert (stack.reads, len(asked), asked[0][0]) == ([], 1, "i-0123456789abcdef0")
    assert "i-0123" not in stack.wakes[0].cause
