"""Each kind of loss, mended by requorum or by the script, from the launch until all serve."""

import os
import secrets
import shutil
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from benchmarks import database, launching, memory, snapshot, stopwatch, trace
from benchmarks.by_hand import Script
from requorum_sandbox.sandbox import Sandbox
from requorum_sandbox.waiting import wait_for

RESUME, REPLACE = "resume", "replace"
FROM_SURVIVOR, FROM_SNAPSHOT = "recover from a survivor", "recover from a snapshot"
WAYS = (RESUME, REPLACE, FROM_SURVIVOR, FROM_SNAPSHOT)
_PATIENCE = 1800
# An agent gives its freed memory back once nothing has changed for five seconds.
_TO_COME_TO_REST = 6


def lose(sandbox: Sandbox, way: str, *, release: bool = False) -> tuple[dict[str, str], str]:
    """Returns the zones of the slots that are lost, and the instance that led."""
    follower, leader = stopwatch.follower(sandbox)
    others = [slot for slot in sandbox.slots if slot != follower]
    slots = {FROM_SURVIVOR: others, FROM_SNAPSHOT: sandbox.slots}.get(way, [follower])
    lost, leader = {slot: sandbox.machine(slot) for slot in slots}, sandbox.instance_id(leader)
    sandbox.cloud.launches.hold()
    sandbox.terminate(*(machine.id for machine in lost.values()), lose_volume=way != RESUME)
    if release:
        for machine in lost.values():
            launching.release(sandbox, machine.id, "requorum-terminate")
    # What the last run wrote would otherwise reach the disk during this one.
    with stopwatch.beside(os.sync):
        time.sleep(stopwatch.LINKS_SETTLE)
    _touch_databases(sandbox)
    return {slot: machine.instance.zone for slot, machine in lost.items()}, leader


def _touch_databases(sandbox: Sandbox) -> None:
    """A virtual machine's host may take idle memory away, and the guest still calls it cached."""
    began = time.time()
    for path in sandbox.volume_path("").glob("vol-*/member/snap/db"):
        with path.open("rb", buffering=0) as file:
            while file.read(database.MB):
                pass
    if trace.is_on:
        print(f"    reading the databases: {time.time() - began:.1f} s", file=sys.stderr)


def agree(sandbox: Sandbox, way: str) -> Callable[[], object]:
    """A person reads the proposal before the clock starts. Returns what they then do."""
    if way in (RESUME, REPLACE):
        sandbox.settle(_PATIENCE)
        return lambda: None
    basis = sandbox.operate("recover")["basis"]
    return lambda: sandbox.request("recover", basis=basis, must_pass=True)


def hand_over(sandbox: Sandbox) -> None:
    """To the script: from now on no function is woken, and no agent runs."""
    sandbox.wait_until_healthy(_PATIENCE)
    sandbox.cloud.events.drop()
    sandbox.settle(_PATIENCE)
    sandbox.hardware.withheld.add("agent")
    for slot in sandbox.slots:
        sandbox.machine(slot).stop("agent")


@dataclass
class Run:
    seconds: float = 0
    # In a recovery, from the restored member's first answer to that of the next member.
    first_learner: float = 0
    # The most that any agent has used, in MB, and the most that one uses afterwards.
    agent_peak: float = 0
    agent_at_rest: float = 0


@dataclass
class Losses:
    sandbox: Sandbox
    keys: int
    # The key of a snapshot that has them all, for the script.
    snapshot: str = ""
    _last: str = ""

    def by_requorum(
        self, way: str, around: Callable[[], stopwatch.Span] = stopwatch.at_once
    ) -> Run:
        """`around` lasts while the clock runs."""
        sandbox = self.sandbox
        self._write_the_last()
        zones, _ = lose(sandbox, way)
        begin = agree(sandbox, way)
        with around(), trace.profiled():
            began = time.time()
            new = launching.launch(sandbox, zones)
            begin()
            run = self._time(f"{way}, by requorum", began, new)
        sandbox.wait_until_healthy(_PATIENCE)
        # A recovered cluster's first snapshot must not run into the next repair.
        with stopwatch.beside(partial(sandbox.settle, _PATIENCE)):
            time.sleep(_TO_COME_TO_REST)
        agents = [memory.of(sandbox.machine(slot).pid("agent")) for slot in sandbox.slots]
        run.agent_peak, run.agent_at_rest = max(a.peak for a in agents), max(a.now for a in agents)
        if trace.is_on:
            print(f"    agents, in MB: {[round(a.now) for a in agents]}", file=sys.stderr)
        self._tidy()
        return run

    def by_script(self, way: str, around: Callable[[], stopwatch.Span] = stopwatch.at_once) -> Run:
        sandbox, script = self.sandbox, Script(self.sandbox, is_filled=True)
        # First, as it waits for health: the last repair's new record may not be served yet.
        self._write_the_last()
        volumes = {slot: sandbox.volume_id(slot) for slot in sandbox.slots}
        ids = {slot: status.member_id for slot, status in sandbox.etcd().statuses().items()}
        zones, leader = lose(sandbox, way, release=True)
        slot = min(zones)
        with stopwatch.client(sandbox, leader) as etcd:
            if way == REPLACE:
                # requorum too removes a dead member while its replacement is still on the way.
                etcd.remove_member(int(ids[slot], 16))
            with around(), trace.profiled():
                began = time.time()
                new = launching.launch(sandbox, zones)
                work = {
                    RESUME: lambda: script.resume(slot, new[slot], volumes[slot]),
                    REPLACE: lambda: script.replace(slot, new[slot], etcd),
                    FROM_SURVIVOR: lambda: script.recover(new, None),
                    FROM_SNAPSHOT: lambda: script.recover(new, self.snapshot),
                }
                with stopwatch.beside(work[way]):
                    run = self._time(f"{way}, by the script", began, new)
        for one in new.values():
            launching.release(sandbox, one.id, "requorum-launch")
        self._tidy()
        return run

    def _write_the_last(self) -> None:
        """No snapshot that was taken before the loss has it."""
        self.sandbox.wait_until_healthy(_PATIENCE)
        self._last = secrets.token_hex(8)
        # The members share one disk, and may all be hashing their data after the last repair.
        began = time.time()
        wait_for(lambda: self.sandbox.etcd()("put", "/last", self._last), "a write", _PATIENCE)
        if trace.is_on:
            print(f"    one write: {time.time() - began:.1f} s", file=sys.stderr)

    def _time(self, title: str, began: float, new: dict[str, launching.Newcomer]) -> Run:
        sandbox = self.sandbox
        launched = [launching.running(sandbox, one) for one in new.values()]
        machines = [machine for machine in sandbox.machines if machine.on]
        moments = sorted(
            stopwatch.moments_of_serving(sandbox, machines if launched[1:] else launched)
        )
        trace.show(sandbox, title, began, moments[-1] - began)
        for machine in machines:
            with stopwatch.client(sandbox, machine.id) as etcd:
                # A member may be busy with the comparison that follows a repair.
                etcd.timeout = _PATIENCE
                if (has := database.count(etcd)) != self.keys:
                    raise RuntimeError(f"{machine.id} has {has} keys of {self.keys} after {title}")
                if len(launched) < len(machines) and etcd.get("/last")[0] != self._last.encode():
                    raise RuntimeError(f"{machine.id} lacks the last write after {title}")
        return Run(moments[-1] - began, moments[:2][-1] - moments[0])

    def _tidy(self) -> None:
        """As an operator has to, between two recoveries of a large database."""
        snapshot.thin_out(self.sandbox, self.snapshot)
        for slot in self.sandbox.slots:
            volume = self.sandbox.volume_path(self.sandbox.volume_id(slot))
            shutil.rmtree(volume / "set-aside", ignore_errors=True)
            (volume / "saved").unlink(missing_ok=True)
