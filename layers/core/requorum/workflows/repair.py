"""Take the cluster's lease, then observe, plan and apply until there is nothing more to do."""

from contextlib import suppress
from functools import partial

from requorum.model.base import Time, Unknown
from requorum.model.certificates import KubernetesView
from requorum.model.config import ClusterConfig
from requorum.model.errors import (
    BadInput,
    Conflict,
    Fenced,
    NotRegistered,
    RequorumError,
    Shared,
    Unavailable,
)
from requorum.model.holds import HoldCode
from requorum.model.mail import Mailbox, Report
from requorum.model.news import news_in
from requorum.model.observation import Observation
from requorum.model.plan import Hold, Plan
from requorum.model.requests import Request, Wake
from requorum.planning.alerts.clocks import with_clocks
from requorum.planning.alerts.paging import UNTIL_MENDED
from requorum.planning.guards import sharing
from requorum.ports import Ports, or_unknown
from requorum.reports.metrics import measure
from requorum.workflows import pausing
from requorum.workflows.journal_writer import JournalWriter
from requorum.workflows.lease import Lease
from requorum.workflows.observation_cache import ObservationCache
from requorum.workflows.observe import Observer
from requorum.workflows.passes import Outcome, Passes
from requorum.workflows.standstill import Standstill
from requorum.workflows.starters import Starters

# Longer than the sweep's period, so a run that has something to wait for is kept going by it.
_IDLE_LIMIT = 70
_HELD_LIMIT = 5
# Kubernetes is looked at once etcd's work has stood still for this long, or an API server is back.
_ETCD_FIRST = 2
_RELOAD_AFTER = 10
_MEASURE_EVERY = 60
# An operator's repair reports back after this long without progress.
_OPERATOR_PATIENCE = 20


def repair(ports: Ports, wake: Wake, deadline: Time) -> None:
    """Raises `NotRegistered`, or `Unavailable` if the table or the bucket stays out of reach."""
    config = _load(ports, wake.cluster)
    if wake.request:
        ports.store.put_request(wake.cluster, wake.request)
    saving = []
    if wake.request and wake.request.action == "warning" and not wake.request.notice:
        # Beside the repair, which has two minutes to move leadership.
        order = partial(ports.snapshots.start, wake.cluster, wake.cause)
        saving.append(ports.runtime.start(partial(or_unknown, order)))
    try:
        _run(ports, wake, config, deadline)
    finally:
        for ordering in saving:
            ordering.result()


def _run(ports: Ports, wake: Wake, config: ClusterConfig | BadInput, deadline: Time) -> None:
    if wake.request_id:
        # Whichever run holds the lease will answer it.
        asked = Request(id=wake.request_id, action="repair", by="", at=ports.runtime.now())
        ports.store.put_request(wake.cluster, asked)
    lease = Lease(ports, wake.cluster)
    if not lease.take(deadline):
        return
    try:
        if lease.was_waited_for:
            # The run before may have acted on a newer file.
            with suppress(Unavailable):
                config = lease.during(partial(_load, ports, wake.cluster))
        _Run(ports, wake, lease, deadline).go(config)
    except Fenced:
        return
    except Exception:
        with suppress(RequorumError):
            lease.release(force=True)
        raise


def _load(ports: Ports, cluster: str) -> ClusterConfig | BadInput:
    try:
        return ports.clusters.load(cluster)
    except NotRegistered:
        raise
    except BadInput as error:
        return error


class _Run:
    def __init__(self, ports: Ports, wake: Wake, lease: Lease, deadline: Time) -> None:
        self._ports = ports
        self._now = ports.runtime.now
        self._wake = wake
        self._lease = lease
        self._deadline = deadline
        self._only = wake.only
        self._skim, self._sample = wake.skim, wake.sample
        self._loaded_at = self._measured_at = self._progress_at = self._woken_at = self._now()
        self._has_worked = False
        self._voices: tuple[JournalWriter, Passes] | None = None
        self._cache = ObservationCache(ports, lease)
        self._standstill = Standstill(ports, lease, wake.cluster)
        self._last: Outcome | None = None
        self._finished: set[str] = set()
        # The masters whose API server was not ready, and has not been looked at since it is.
        self._awaited: set[str] = set()

    def go(self, config: ClusterConfig | BadInput) -> None:
        while True:
            busy = self._hold_for(config) if isinstance(config, BadInput) else self._advance(config)
            if not busy or self._is_time_up():
                if not isinstance(config, BadInput):
                    self._wrap_up(config)
                self._see_alerts_off()
                late = self._now() >= self._deadline
                if (late or not self._lease.woken) and self._lease.release(force=late):
                    return
                self._lease.renew()
                self._lease.woken = True
            config = self._current(config)

    def _is_time_up(self) -> bool:
        idle = self._now() - max(self._progress_at, self._woken_at)
        is_needed = self._lease.woken or self._cache.is_comparing
        return self._now() >= self._deadline or (idle > _IDLE_LIMIT and not is_needed)

    def _current(self, config: ClusterConfig | BadInput) -> ClusterConfig | BadInput:
        woken, self._lease.woken = self._lease.woken, False
        if woken:
            # Nobody knows what the other wake-up was about, so look at everything.
            self._only, self._woken_at = None, self._now()
            self._skim = self._sample = False
            self._cache.hear_of_an_event()
        if woken or self._now() - self._loaded_at > _RELOAD_AFTER:
            with suppress(Unavailable):
                config = self._lease.during(partial(_load, self._ports, self._wake.cluster))
            self._loaded_at = self._now()
        return config

    def _advance(self, config: ClusterConfig) -> bool:
        """One pass and the rest after it. False when only an event or a person can help."""
        try:
            outcome, informed = self._pass(config)
        except (Conflict, Fenced, Unavailable) as error:
            # If it is the lease that is lost, and not a pause, this ends the run.
            self._lease.renew()
            if self._now() - self._progress_at > _IDLE_LIMIT and self._last is None:
                raise Unavailable(str(error)) from None
            self._cache.hear_of_an_event()
            self._ports.runtime.sleep(min(5, 0.02 + (self._now() - self._progress_at) / 4))
            return True
        self._last = outcome
        if outcome.progress:
            self._progress_at, self._has_worked = self._now(), True
        if self._now() - self._measured_at > _MEASURE_EVERY and informed:
            self._measure(config, outcome)
        if self._now() - self._progress_at > _OPERATOR_PATIENCE:
            self._report_back(outcome)
        if informed:
            self._cache.compare_apart(config, outcome.seen)
        if outcome.hurry:
            self._lease.keep()
            return True
        if informed and not outcome.progress and self._is_left_to_the_sweep(outcome):
            return False
        self._rest(config, outcome, informed)
        return True

    def _is_left_to_the_sweep(self, outcome: Outcome) -> bool:
        """A hold can last for days, and must not keep a function running for as long."""
        if outcome.seen.awaits_zone or self._cache.is_comparing:
            return False
        if outcome.pace == "sweep":
            return True
        stuck = bool(outcome.holds) and not (self._has_worked or outcome.on_call)
        return stuck and (outcome.pace == "slow" or self._now() - self._progress_at > _HELD_LIMIT)

    def _pass(self, config: ClusterConfig) -> tuple[Outcome, bool]:
        cache = self._cache
        further = cache.take_further()

        def informed(seen: Observation) -> Observation:
            return further.onto(seen) if further else seen

        earlier = cache.last_look() if further else None
        seen = informed(earlier or cache.look(config, full=not self._skim, sample=self._sample))
        journal, passes = self._voices_for(seen)
        if pausing.end_if_due(self._ports, config.name, seen.stored.pause, journal):
            raise Conflict("the pause has ended")
        plan = passes.plan(config, seen, self._only)
        if seen.awaits_zone and _is_uneventful(config, seen, plan):
            seen = cache.await_zone(config, seen)
            plan = passes.plan(config, seen, self._only)
        if not _is_uneventful(config, seen, plan):
            partly_read = self._skim or seen.unread_names
            self._skim = self._sample = False
            if partly_read:
                seen = informed(cache.look(config, full=True))
                plan = passes.plan(config, seen, self._only)
        outcome = passes.carry_out(
            config, seen, plan, informed=further is not None, partial=self._only is not None
        )
        cache.note(outcome.seen, plan)
        if outcome.unnamed:
            cache.hear_of_a_failed_change()
        if outcome.overtaken:
            cache.hear_of_an_event()
        return outcome, further is not None

    def _voices_for(self, seen: Observation) -> tuple[JournalWriter, Passes]:
        if self._voices is None:
            journal = JournalWriter(self._ports, self._wake.cluster, seen.stored.standing)
            self._voices = journal, Passes(self._ports, self._lease, journal, self._wake.cause)
        return self._voices

    def _rest(self, config: ClusterConfig, outcome: Outcome, informed: bool) -> None:
        """Until the next full look is due, watch only what is cheap: knocks and reports."""
        observer, began = Observer(self._ports, config), self._now()
        idle = began - self._progress_at
        fast = outcome.pace == "fast"
        until = began + (_within(0.03, idle / 4, 5) if fast else _within(1, idle / 2, 15))
        at_work = not outcome.plan.whole and (fast or self._has_worked) and idle < _ETCD_FIRST
        mail = outcome.seen.mail
        lacking = set(self._awaited) if isinstance(mail, Unknown) else _lacking_an_api(mail)
        if not (informed or self._cache.further) and (self._awaited - lacking or not at_work):
            self._cache.look_further(config, outcome.seen)
            self._awaited.clear()
        self._awaited |= lacking
        pending = [self._cache.further] if self._cache.further else self._cache.hashing
        if self._cache.hashing and outcome.pace == "sweep":
            # A look would only take the member that hashes for one that is down.
            until = self._deadline
        until = min(until, max(outcome.retry_at, began + 0.03))
        watching = self._has_worked or outcome.pace != "sweep"
        reports = _reports(mail)
        starters = Starters(self._ports, self._lease, config, outcome.seen) if fast else None
        while (now := self._now()) < min(until, self._deadline) and not self._lease.woken:
            nap = min(
                until - now, _within(0.02, (now - self._progress_at) / 8, 1) if watching else 1
            )
            if starters:
                if starters.answer_within(nap):
                    self._cache.hear_of_a_report()
                    return
            elif pending:
                self._lease.wait_for(pending, nap)
            else:
                self._ports.runtime.sleep(nap)
            if pending and all(each.done() for each in pending):
                return
            if self._now() >= until:
                break
            self._lease.renew()
            self._note_what_is_sent()
            if watching and reports and self._has_news(observer, reports):
                return
        self._lease.keep()

    def _has_news(self, observer: Observer, known: dict[str, Report | None]) -> bool:
        latest = _reports(or_unknown(partial(observer.mail, known)))
        changed = [(known[i], report) for i, report in latest.items() if report != known[i]]
        if any(_gist(old) != _gist(new) for old, new in changed):
            self._cache.hear_of_a_report()
            self._progress_at = max(self._progress_at, self._now() - _ETCD_FIRST / 2)
            return True
        if any(old and new and old.duties != new.duties for old, new in changed):
            # A growing log or database keeps the run going, but is no reason to look more often.
            self._woken_at = self._now()
        known |= latest
        return False

    def _note_what_is_sent(self) -> None:
        """If the run died before that, the next one would send it again."""
        if self._voices and any(call.done() for call in self._voices[0].sending):
            self._voices[0].flush()

    def _wrap_up(self, config: ClusterConfig) -> None:
        if self._voices and self._last:
            journal, passes = self._voices
            passes.finish()
            self._report_back(self._last)
            self._measure(config, self._last)
            journal.flush()

    def _see_alerts_off(self) -> None:
        """Lambda freezes what is still on its way when the function returns."""
        if self._voices and (journal := self._voices[0]).sending:
            self._lease.wait_unless_woken(journal.sending)
            journal.flush()

    def _measure(self, config: ClusterConfig, outcome: Outcome) -> None:
        self._measured_at = self._now()
        # The alarm on this would page for a hold that requorum is about to end itself.
        holds = sum(hold.grace != UNTIL_MENDED for hold in outcome.holds)
        seen = with_clocks(outcome.seen)
        values = measure(config, seen, self._now()) | {"Holds": holds}
        self._ports.notifications.measure(config.name, values)

    def _report_back(self, outcome: Outcome) -> None:
        plan, pause = outcome.plan, outcome.seen.stored.pause
        if outcome.holds:
            code, text = "failed", f"held: {outcome.holds[0].evidence}"
        elif plan.waits and (pause or not plan.whole):
            code, text = "failed" if pause else "ok", f"waiting: {plan.waits[0].text}"
        elif plan.whole:
            code, text = "ok", "every slot has a healthy voter"
        else:
            code, text = "ok", "nothing more to do"
        self._answer_operators(outcome.seen, code, text)

    def _answer_operators(self, seen: Observation, code: str, text: str) -> None:
        journal, _ = self._voices_for(seen)
        for request in seen.stored.requests:
            if request.action == "repair" and request.id not in self._finished:
                self._finished.add(request.id)
                journal.note("finished", text, code=code, request_id=request.id)
                with suppress(Unavailable):
                    if journal.flush():
                        self._ports.store.delete_request(self._wake.cluster, request.id)

    def _hold_for(self, error: BadInput) -> bool:
        """True while a hook or a trial cannot be left to the sweep."""
        cluster = self._wake.cluster
        seen = Observation(stored=self._ports.store.read(cluster))
        journal, _ = self._voices_for(seen)
        shared = isinstance(error, Shared)
        hold = Hold(
            code=HoldCode.SHARED if shared else HoldCode.BAD_CLUSTER_FILE,
            subject=cluster,
            evidence=str(error),
            next=sharing.advice(cluster, seen.stored) if shared else f"requorum doctor {cluster}",
        )
        journal.hold([hold], complete=False)
        self._answer_operators(seen, "failed", f"held: {error}")
        journal.flush()
        self._ports.notifications.measure(cluster, {"Holds": 1})
        until = min(self._deadline, self._now() + _RELOAD_AFTER)
        return self._standstill.keep(seen.stored, journal, until)


def _within(least: float, value: float, most: float) -> float:
    return max(least, min(value, most))


def _reports(mail: dict[str, Mailbox] | Unknown) -> dict[str, Report | None]:
    return {} if isinstance(mail, Unknown) else {i: box.report for i, box in mail.items()}


def _gist(report: Report | None) -> object:
    return report and news_in(report)


def _lacking_an_api(mail: dict[str, Mailbox]) -> set[str]:
    duties = ((i, d) for i, box in mail.items() if box.report for d in box.report.duties.values())
    return {i for i, duty in duties if duty.master and duty.master.awaits not in (None, "node")}


def _is_uneventful(config: ClusterConfig, seen: Observation, plan: Plan) -> bool:
    """Whether Route 53 may stay unread, or partly read."""
    standing, view = seen.stored.standing, seen.kubernetes
    ready = view.ready if isinstance(view, KubernetesView) else None
    running = sum(not isinstance(found, Unknown) for found in seen.instances.values())
    eventful = plan.steps or plan.ledger or plan.holds or standing.holds or standing.incident
    all_ready = ready is None or len(ready) >= running or not (config.dns and config.dns.api)
    return plan.whole and not eventful and all_ready
