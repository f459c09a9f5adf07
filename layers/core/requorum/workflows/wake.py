"""From an event to the clusters that should look at themselves.

No cluster file is read here. So a broken one still wakes `repair`, which holds, and an event that
concerns no cluster costs one read.
"""

import hashlib
import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

from requorum.model import payloads, triggers
from requorum.model.errors import RequorumError, Unavailable
from requorum.model.notices import Notice, effect_of
from requorum.model.requests import Request, Wake
from requorum.model.triggers import Envelope

T = TypeVar("T")
Start = Callable[[Mapping[str, Any]], None]

# At three calls each, this stays under a tenth of even Route 53's older limit of 5 a second.
RECORD_READS_PER_SWEEP = 8
# EC2's and Auto Scaling's burst limits are the account's too, and a real repair needs them.
_STARTS_PER_SECOND = 4
_LONGEST_SPREAD = 40
_THREADS = 32


@dataclass(frozen=True)
class Waker:
    """Each method returns the clusters that it woke."""

    clusters_of: Callable[[str], list[str]]
    start_repair: Start
    start_snapshot: Start
    sleep: Callable[[float], None]
    # In place of `clusters_of`, for an instance that is pending at that time.
    clusters_awaiting: Callable[[str, float], list[str]] | None = None

    def for_instance_event(self, payload: Any) -> list[str]:
        event = payloads.parse(Envelope, payload)
        match event.detail_type:
            case triggers.STATE_CHANGE:
                change = event.read(triggers.StateChange)
                if change.state == "pending" and self.clusters_awaiting:
                    # Route 53 is slow, and can take the name while the instance boots.
                    found = self.clusters_awaiting(change.instance_id, event.time.timestamp())
                    wakes = [Wake(cluster=c, cause="an instance is pending") for c in found]
                    return _each(self._start, wakes)
                return self._wake(change.instance_id, f"{change.instance_id} is {change.state}")
            case triggers.SPOT_WARNING:
                spot = event.read(triggers.SpotWarning)
                cause = f"Spot will {spot.action} {spot.instance_id}"
                request = _request("warning", event, event.id, spot.instance_id, cause)
                return self._wake(spot.instance_id, cause, request)
            case triggers.REBALANCE:
                # Every master can get one at once, and often nothing follows.
                instance_id = event.read(triggers.InstanceNotice).instance_id
                cause = f"{instance_id} got a rebalance recommendation"
                return self.snapshot(self.clusters_of(instance_id), cause, event.time.timestamp())
            case triggers.HEALTH:
                return self._for_health(event)
        return []

    def _for_health(self, event: Envelope) -> list[str]:
        told = event.read(triggers.HealthNotice)
        if told.region and event.region and told.region != event.region:
            # A backup copy. An instance's ID is unique only within its region.
            return []
        # A page lists some of the event's instances, and says nothing of the others.
        statuses = dict.fromkeys(map(_id_in, event.resources), "")
        statuses |= {_id_in(entity.value): entity.status for entity in told.entities}

        def wake(instance_id: str) -> list[str]:
            cause = f"AWS Health reports {told.code} for {instance_id}"
            if told.category != "scheduledChange":
                return self._wake(instance_id, cause)
            notice = Notice(
                event=hashlib.sha256((told.arn or told.code).encode()).hexdigest()[:16],
                effect=effect_of(told.code),
                starts=told.starts,
                ends=told.ends,
                updated=told.updated or event.time.timestamp(),
                over=told.status == "closed" or statuses[instance_id] == "RESOLVED",
            )
            # Health repeats itself under new event IDs.
            message = f"{notice.event} {told.updated} {told.starts} {told.ends} {notice.over}"
            request = _request("warning", event, message, instance_id, cause)
            return self._wake(instance_id, cause, request.but(notice=notice))

        return _each(wake, sorted(filter(_is_instance, statuses)))

    def for_group_event(self, payload: Any) -> list[str]:
        if isinstance(payload, dict) and payload.get("Event") == "autoscaling:TEST_NOTIFICATION":
            return []
        event = payloads.parse(Envelope, payload)
        if event.detail_type not in triggers.GROUP_EVENTS:
            return []
        notice = event.read(triggers.GroupNotice)
        who = f"{notice.instance_id or 'an instance'} of {notice.group}"
        return self._wake(notice.group, f"{who} {triggers.GROUP_EVENTS[event.detail_type]}")

    def for_alarm(self, event: Envelope) -> list[str]:
        alarm = event.read(triggers.AlarmChange)
        cause = f"the alarm {alarm.name} is in state {alarm.state.value}"
        sick: dict[str, bool] = {}
        for metric in alarm.metrics:
            about = metric.dimensions
            if about and (subject := about.instance_id or about.group):
                fails = alarm.state.value == "ALARM" and metric.name.startswith("StatusCheckFailed")
                sick[subject] = sick.get(subject, False) or (fails and _is_instance(subject))

        def wake(subject: str) -> list[str]:
            request = _request("alarm", event, event.id, subject, cause) if sick[subject] else None
            return self._wake(subject, cause, request)

        return _each(wake, list(sick))

    def sweep(self, clusters: Sequence[str], at: float) -> list[str]:
        """The clusters take turns to read Route 53, whose limit the whole account shares."""
        turns = math.ceil(len(clusters) / RECORD_READS_PER_SWEEP)
        minute = int(at // 60)
        wakes = [
            Wake(cluster=name, cause="the sweep", sample=True, skim=(place + minute) % turns != 0)
            for place, name in enumerate(sorted(clusters))
        ]
        return _each(self._start, wakes, self.sleep)

    def snapshot(self, clusters: Sequence[str], cause: str, at: float) -> list[str]:
        """Any snapshot that began after `at` will do."""

        def start(cluster: str) -> list[str]:
            self.start_snapshot({"cluster": cluster, "cause": cause, "at": at})
            return [cluster]

        return _each(start, clusters, self.sleep)

    def _wake(self, subject: str, cause: str, request: Request | None = None) -> list[str]:
        clusters = self.clusters_of(subject)
        return _each(self._start, [Wake(cluster=c, cause=cause, request=request) for c in clusters])

    def _start(self, wake: Wake) -> list[str]:
        self.start_repair(wake.model_dump(mode="json", exclude_defaults=True))
        return [wake.cluster]


def _id_in(name: str) -> str:
    return name.rpartition(":instance/")[2]


def _is_instance(name: str) -> bool:
    return re.fullmatch(triggers.INSTANCE_ID, name) is not None


def _request(
    action: Literal["warning", "alarm"], event: Envelope, source: str, instance_id: str, detail: str
) -> Request:
    # The same event gives the same ID, so a duplicate is acted on once.
    digest = hashlib.sha256(f"{source or event.time} {instance_id}".encode()).hexdigest()
    return Request(
        id=f"{action}-{digest[:24]}",
        action=action,
        by="AWS",
        at=event.time.timestamp(),
        instance_id=instance_id,
        detail=detail,
    )


def _each(
    work: Callable[[T], list[str]], items: Sequence[T], sleep: Callable[[float], None] | None = None
) -> list[str]:
    """Side by side, and all of them before any error is raised: none delays or stops another.

    With `sleep`, a few are started each second.
    """
    if len(items) < 2:
        return [cluster for item in items for cluster in work(item)]
    from concurrent.futures import ThreadPoolExecutor

    batch = max(_STARTS_PER_SECOND, math.ceil(len(items) / _LONGEST_SPREAD))
    futures = []
    with ThreadPoolExecutor(_THREADS) as pool:
        for place, item in enumerate(items):
            if sleep and place and place % batch == 0:
                sleep(1)
            futures.append(pool.submit(work, item))
    errors = [error for future in futures if (error := future.exception())]
    if errors and all(isinstance(error, RequorumError) for error in errors):
        raise Unavailable(f"{len(errors)} of {len(items)} wake-ups failed: {errors[0]}")
    return sorted({cluster for future in futures for cluster in future.result()})
