"""One pass of a repair: plan, record the intents, make the calls, and tell what happened."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from math import inf

from requorum.model.base import Time, Unknown
from requorum.model.config import ClusterConfig
from requorum.model.errors import Conflict, Refused, Unavailable
from requorum.model.holds import HoldCode
from requorum.model.journal import Standing
from requorum.model.ledger import Ledger
from requorum.model.observation import Observation
from requorum.model.plan import Caution, Hold, Pace, Plan, Wait
from requorum.model.records import NamesRefused
from requorum.model.requests import Concern
from requorum.model.steps import ChangeRecords, EtcdStep, Heartbeat, HookStep, Step
from requorum.planning.alerts.oversight import (
    REFUSED_NAME,
    Overseen,
    oversee,
    refusals,
    saw_everything,
)
from requorum.planning.alerts.paging import Scene
from requorum.planning.alerts.restraints import reminders
from requorum.planning.repair.dns import blocked_name
from requorum.ports import Ports
from requorum.workflows.apply import Applier, Attempt, is_progress, is_urgent, needs_an_agent
from requorum.workflows.journal_writer import JournalWriter
from requorum.workflows.lease import Lease

# A step shows its effect within this.
_TAKES_EFFECT = 30
_FROM_AWS = ("warning", "alarm")


@dataclass(frozen=True)
class Outcome:
    # With the ledger as this pass left it.
    seen: Observation
    plan: Plan
    holds: tuple[Hold, ...]
    progress: bool
    # Another pass would see something new at once.
    hurry: bool
    pace: Pace
    # A hook would time out if its heartbeats were left to the sweep.
    on_call: bool
    # A step found the world other than it was observed.
    overtaken: bool
    # Route 53 has not taken a change, and has not said that it never will.
    unnamed: bool = False
    # When a change that etcd has turned down may be tried again.
    retry_at: Time = inf


class Passes:
    def __init__(self, ports: Ports, lease: Lease, journal: JournalWriter, cause: str) -> None:
        self._ports = ports
        self._lease = lease
        self._journal = journal
        self._applier = Applier(ports, lease)
        self._cause = cause
        self._whole_at: Time | None = None
        # What came with the last plan.
        self._overseen = Overseen(Plan())
        self._mending_until: Time = 0

    def plan(
        self, config: ClusterConfig, seen: Observation, only: Collection[Concern] | None
    ) -> Plan:
        # This run's own record is newer than the one that it read.
        seen = seen.but(stored=seen.stored.but(standing=self._journal.standing))
        self._overseen = oversee(config, seen, self._ports.runtime.now(), only)
        plan, pause = self._overseen.plan, seen.stored.pause
        if pause is None:
            return plan
        # No hook is released either: what is waiting is kept waiting.
        beats = (
            Heartbeat(**vars(step) | {"because": "the cluster is paused"})
            for step in plan.steps
            if isinstance(step, HookStep) and not config.dry_run
        )
        wait = Wait(text=f"paused by {pause.by}: {pause.reason}", pace="sweep")
        steps, cautions = tuple(dict.fromkeys(beats)), _despite_pause(seen, plan)
        cautions += reminders(config.name, pause, self._ports.runtime.now())
        return plan.but(ledger=None, facts=(), steps=steps, waits=(wait,), cautions=cautions)

    def carry_out(
        self, config: ClusterConfig, seen: Observation, plan: Plan, *, informed: bool, partial: bool
    ) -> Outcome:
        """Raises `Fenced` or `Conflict` if the plan has been overtaken.

        A `partial` plan leaves steps out, and with them the holds that their refusal would raise.
        """
        # A run that was frozen while it looked would page for what another has mended since.
        self._lease.keep()
        journal, steps = self._journal, () if config.dry_run else plan.steps
        before = seen.stored.ledger
        if plan.ledger is not None:
            owner, revision = self._lease.owner, seen.stored.revision
            with journal.owing(plan.cautions):
                self._ports.store.write_ledger(config.name, owner, plan.ledger, revision)
            seen = seen.but(stored=seen.stored.but(ledger=plan.ledger, revision=revision + 1))
        journal.keep_clocks(self._overseen.clocks)
        off = seen.stored.ledger_or_empty.off is not None
        self._follow_incident(config, plan, steps, off=off)
        for fact in plan.facts:
            tell = journal.note_once if config.dry_run else journal.note
            tell("fact", fact.text, because=fact.because)
        # What a recovery may lose is said before anything is stopped.
        alerting = any(caution.alert for caution in plan.cautions)
        unhindered = not (partial or seen.stored.pause or isinstance(seen.kubernetes, Unknown))
        journal.warn(plan.cautions, complete=informed and unhindered and plan.whole)
        began = self._ports.runtime.now()
        try:
            self._applier.start(config, steps, fenced=plan.ledger is not None and not alerting)
        finally:
            ended = self._applier.collect()
            self._tell_of(ended)
        # So would one that was frozen in a step.
        self._lease.keep()
        answered = self._answer_requests(config, seen)
        if config.dry_run:
            for step in plan.steps:
                journal.note_once(
                    "would", step.text, because=step.because, code=type(step).__name__
                )
        progress = [attempt for attempt in ended if is_progress(attempt)]
        if not progress:
            for wait in plan.waits:
                journal.note_once("wait", wait.text)
        attempts = self._applier.attempts_at(steps)
        holds = (*plan.holds, *_refusals(config, attempts))
        quiet = informed and not progress and not self._applier.in_flight
        complete = quiet and not partial and saw_everything(config, seen)
        undecided = _undecided(seen, journal.standing)
        journal.hold(holds, complete=complete, undecided=undecided, scene=self._scene(progress))
        if quiet:
            self.close_incident()
        journal.flush()
        self._forget(config, before, plan.ledger)
        decided = bool(answered or (plan.facts and plan.ledger is not None))
        return Outcome(
            seen=seen,
            plan=plan,
            holds=holds,
            progress=bool(progress) or decided,
            hurry=bool(progress) and not needs_an_agent(progress),
            pace=self._pace(config, plan, attempts),
            overtaken=any(isinstance(attempt.error, Conflict) for attempt in ended),
            unnamed=any(
                isinstance(each.step, ChangeRecords) and isinstance(each.error, Unavailable)
                for each in ended
            ),
            on_call=any(map(is_urgent, steps)),
            retry_at=_next_try(attempts, began),
        )

    def _scene(self, progress: Collection[Attempt]) -> Scene:
        scene, now = self._overseen.scene, self._ports.runtime.now()
        if progress:
            self._mending_until = now + min(_TAKES_EFFECT, scene.alert_after)
        return replace(scene, mending=now < self._mending_until)

    def _follow_incident(
        self, config: ClusterConfig, plan: Plan, steps: Collection[Step], *, off: bool
    ) -> None:
        if plan.whole:
            self._whole_at = self._whole_at or self._ports.runtime.now()
            return
        self._whole_at = None
        # A member that misses a probe is no incident until there is something to do about it.
        acting = any(not isinstance(step, HookStep) for step in steps)
        if not (config.dry_run or off) and (acting or plan.holds):
            told = (*(fact.text for fact in plan.facts), *(hold.evidence for hold in plan.holds))
            summary = next(iter(told), f"{config.name} is short of a member")
            self._journal.open_incident(summary, self._cause)

    def close_incident(self) -> None:
        if self._whole_at is not None:
            self._journal.close_incident(self._whole_at)

    def finish(self) -> None:
        """Wait for the calls that are still on their way, unless there is more to do."""
        self._lease.wait_unless_woken([a.call for a in self._applier.in_flight if a.call])
        self._tell_of(self._applier.collect())
        self.close_incident()

    def _tell_of(self, attempts: list[Attempt]) -> None:
        for attempt in attempts:
            step, code = attempt.step, type(attempt.step).__name__
            if attempt.error:
                self._journal.note_once(
                    "failed", _failure(attempt), because=step.because, code=code
                )
            elif is_progress(attempt) or not (attempt.repeats or isinstance(step, Heartbeat)):
                seconds = attempt.ended - attempt.began
                self._journal.note(
                    "step", step.text, because=step.because, code=code, seconds=seconds
                )

    def _answer_requests(self, config: ClusterConfig, seen: Observation) -> bool:
        verdicts = seen.stored.ledger_or_empty.verdicts
        answered = [request for request in seen.stored.requests if request.id in verdicts]
        for request in answered:
            verdict = verdicts[request.id]
            code = "ok" if verdict.accepted else "failed"
            because = f"{request.by} asked for {request.action}"
            self._journal.note(
                "verdict", verdict.message, because=because, code=code, request_id=request.id
            )
            if verdict.accepted and request.action not in _FROM_AWS:
                self._journal.hear_of_an_operator()
            if request.action == "resume":
                self._journal.clear(because)
        # A request is kept until its verdict can be read.
        if answered and self._journal.flush():
            for request in answered:
                self._ports.store.delete_request(config.name, request.id)
        return bool(answered)

    def _forget(self, config: ClusterConfig, before: object, after: Ledger | None) -> None:
        if isinstance(before, Ledger) and after is not None and config.has_agent:
            for instance_id in sorted(before.instances.keys() - after.instances.keys()):
                with suppress(Unavailable):
                    self._ports.store.forget_instance(instance_id, list(config.etcd))

    def _pace(self, config: ClusterConfig, plan: Plan, attempts: list[Attempt]) -> Pace:
        paces: set[Pace] = set() if config.dry_run else {wait.pace for wait in plan.waits}
        if plan.ledger is not None or self._applier.in_flight:
            paces.add("fast")
        for attempt in attempts:
            if isinstance(attempt.step, HookStep) and attempt.error is None:
                paces.add("slow" if is_urgent(attempt.step) else "sweep")
            elif not isinstance(attempt.error, Refused):
                paces.add("fast")
        return "fast" if "fast" in paces else "slow" if "slow" in paces else "sweep"


def _next_try(attempts: list[Attempt], began: Time) -> Time:
    """One that was due when the pass began, and was not made, waits for something else."""
    failed = (each for each in attempts if isinstance(each.error, Unavailable))
    times = (each.due for each in failed if isinstance(each.step, EtcdStep))
    return min((at for at in times if at > began), default=inf)


def _failure(attempt: Attempt) -> str:
    what, error = attempt.step.text, str(attempt.error)
    return error if what in error else f"could not {what}: {error}"


def _refusals(config: ClusterConfig, attempts: list[Attempt]) -> Iterator[Hold]:
    for attempt in attempts:
        if isinstance(attempt.error, NamesRefused):
            for name, why in attempt.error.names.items():
                yield blocked_name(config, name, f"{REFUSED_NAME}: {why}")
        elif isinstance(attempt.error, Refused):
            yield Hold(
                code=HoldCode.STEP_REFUSED,
                subject=attempt.step.text[:200],
                evidence=_failure(attempt),
                next=f"requorum doctor {config.name}",
            )


def _despite_pause(seen: Observation, plan: Plan) -> tuple[Caution, ...]:
    """AWS's warnings and the agents' do not wait for a pause to end. The others tell of steps."""
    verdicts = plan.ledger.verdicts if plan.ledger else {}
    asked = (request.id for request in seen.stored.requests if request.action in _FROM_AWS)
    texts = {verdicts[request_id].message for request_id in asked if request_id in verdicts}
    return tuple(each for each in plan.cautions if each.despite_pause or each.text in texts)


def _undecided(seen: Observation, standing: Standing) -> set[str]:
    """A CA may be unreadable for long, and must not keep every other hold from clearing."""
    unread = (etcd for etcd, view in seen.etcd.items() if isinstance(view.authority, Unknown))
    undecided = {Hold.key_of(HoldCode.CA_MISMATCH, etcd) for etcd in unread}
    if seen.stored.pause:
        # A step that is not tried is not refused, which shows nothing.
        undecided |= refusals(standing)
    return undecided
