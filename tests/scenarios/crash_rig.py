"""One sandbox in which slot c is lost again and again, with a crash at a chosen point each time."""

import json
import re
import threading
from collections import Counter
from contextlib import contextmanager
from typing import NamedTuple

from requorum_sandbox.cloud.calls import Match
from requorum_sandbox.errors import NotYet
from requorum_sandbox.sandbox import Sandbox
from requorum_sandbox.units import Units
from requorum_sandbox.waiting import wait_for

HOST_STEPS = ("format", "mount", "start", "enable")
# These only move an expiry time, as often as timing has it, so the first of each kind is the point.
PERIODIC = (" lease", "Heartbeat")


class Point(NamedTuple):
    call: str
    nth: int
    when: str


def marked_sandbox(**options):
    preload = ["kubernetes.client"] * options.get("kubernetes", False)
    deploy = {"preload": [*preload, "tests.scenarios.call_marks"]}
    return Sandbox(schedules=False, deploy=deploy, **options)


def name_of(call, when="before"):
    """What a changing call is, without what differs from one repair to the next."""
    if call.service != "dynamodb":
        return f"{call.service}:{call.action}" if call.changing else None
    text = json.dumps(call.params, default=str)
    if mark := re.search(rf'"mark {when} (\S+)"', text):
        return mark[1]
    items = re.findall(r'"(ledger|assignment|grant|standing|journal|report)[#"]', text)
    return f"dynamodb:{call.action} {next(iter(items), 'lease')}" if call.changing else None


def repair_call(name, when="before"):
    return Match(principal="repair", where=lambda call: name_of(call, when) == name)


def expire_lease(sandbox):
    """What ten seconds would do, without the wait."""
    key = {"pk": {"S": f"lease#{sandbox.name}"}, "sk": {"S": "lease"}}
    sandbox.cloud.client("dynamodb").delete_item(TableName=sandbox.stack.table, Key=key)


class CrashRig:
    def __init__(self, sandbox, writer):
        self.sandbox, self.writer = sandbox, writer
        self.health = sandbox.wait_until_healthy()

    def record(self, way):
        """The points of one undisturbed repair, in order."""
        since, host_steps = len(self.sandbox.cloud.calls), []
        with self._watching_the_host(lambda name, when: host_steps.append((name, when))):
            self.sandbox.terminate("c", lose_volume=way == "replace")
            self._finish(way)
        calls, agent = self.sandbox.cloud.calls, self.health.instances["c"]
        names = [name_of(call) for call in calls.list(Match(principal="repair"), since)]
        names += [f"agent:{name}" for name, when in host_steps if when == "before"]
        names += ["agent:report"] * len(calls.list(Match(principal=agent, changing=True), since))
        seen, points = Counter(), []
        for name in filter(None, names):
            seen[name] += 1
            if seen[name] == 1 or not name.endswith(PERIODIC):
                points += [Point(name, seen[name], when) for when in ("before", "after")]
        return points

    def crash(self, way, point):
        """False if this repair made fewer such calls than the recorded one, and so met no crash."""
        old, struck = set(self.sandbox.hardware.machines), threading.Event()
        counted = Counter()

        def kill_the_agent(*_):
            struck.set()
            self.sandbox.kill(self.sandbox.machines[-1].id, "agent")

        def at_host_step(name, when):
            counted[name, when] += 1
            if (f"agent:{name}", counted[name, when], when) == point:
                kill_the_agent()
                raise OSError("the agent is dead")

        faults, fault = self.sandbox.cloud.faults, None
        if point.call == "agent:report":
            match = Match(principal="i-*", changing=True, where=lambda c: c.principal not in old)
            faults.run(match, kill_the_agent, when=point.when, nth=point.nth)
        elif not point.call.startswith("agent:"):
            fault = faults.kill(repair_call(point.call, point.when), when=point.when, nth=point.nth)
        with self._watching_the_host(at_host_step):
            self.sandbox.terminate("c", lose_volume=way == "replace")
            self._finish(way, fault)
        faults.clear()
        return struck.is_set() or bool(fault and fault.hits)

    @contextmanager
    def _watching_the_host(self, see):
        """Tell `see` of each step that a new instance's agent takes on its host."""
        old = set(self.sandbox.hardware.machines)

        def watched(name, step):
            def call(units, *arguments):
                tell = see if units.instance_id not in old else lambda *_: None
                tell(name, "before")
                result = step(units, *arguments)
                tell(name, "after")
                return result

            return call

        steps = {name: getattr(Units, name) for name in HOST_STEPS}
        for name, step in steps.items():
            setattr(Units, name, watched(name, step))
        try:
            yield
        finally:
            for name, step in steps.items():
                setattr(Units, name, step)

    def _finish(self, way, fault=None):
        sandbox, before, swept = self.sandbox, self.health, []

        def repaired():
            if fault and fault.hits and not swept:
                swept.append(True)
                expire_lease(sandbox)
                sandbox.sweep(wait=False)
            if sandbox.cloud.functions.running("repair"):
                raise NotYet("repair is at work")
            health = sandbox.health()
            return health.instances["c"] != before.instances["c"] and health

        wait_for(repaired, f"the {way} to finish", pause=0.1)
        if sandbox.options.kubernetes:
            sandbox.wait_for_nodes()
        self.health = sandbox.wait_until_healthy()
        self.check(way, before)

    def check(self, way, before):
        changed = {
            slot for slot, member in self.health.members.items() if member != before.members[slot]
        }
        assert changed == ({"c"} if way == "replace" else set())
        assert self.health.cluster_id == before.cluster_id
        assert len(self.sandbox.volumes("c")) == 1
        self.writer.wait_for_writes()
        assert self.writer.lost() == []
