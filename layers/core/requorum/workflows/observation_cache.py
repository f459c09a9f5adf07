"""What one run has seen, and which of it has to be read again.

The ledger, the reports and the members are read on every pass. AWS's listings are rate-limited
for the whole account and lag anyway, so they are kept for a moment while nothing is changing them.
"""

from concurrent.futures import Future
from dataclasses import replace
from functools import partial
from typing import Any

from requorum.model.base import Time, Unknown
from requorum.model.comparison import Comparison
from requorum.model.config import ClusterConfig
from requorum.model.ledger import Ledger
from requorum.model.observation import Instance, Observation
from requorum.model.plan import Plan
from requorum.model.steps import ChangeRecords, ComputeStep, Heartbeat, ScalingStep
from requorum.planning.guards.comparison import is_felt
from requorum.ports import Ports
from requorum.workflows.backup_listing import with_changes
from requorum.workflows.comparison_turns import ComparisonTurns
from requorum.workflows.lease import Lease
from requorum.workflows.observe import Further, Observer, roster_of
from requorum.workflows.verifying import Verifier
from requorum.workflows.zone_watch import PATIENCE, ZoneWatch

_LISTINGS = ("groups", "instances", "volumes")
_KEEP = 2
# For how long a look waits for a call to Route 53, counted from the call's start.
_ZONE_WAIT = 0.5


class ObservationCache:
    def __init__(self, ports: Ports, lease: Lease) -> None:
        self._ports = ports
        self._lease = lease
        self._verifier = Verifier(ports)
        self._zone = ZoneWatch(ports, _ZONE_WAIT, rehearses=True)
        self._config: ClusterConfig | None = None
        # By listing, what was read and until when it will do.
        self._kept: dict[str, tuple[Any, Time]] = {}
        # The last observation, while no step has outdated it, and when it was made.
        self._untouched: Observation | None = None
        self._looked_at: Time = 0
        # The slots whose volumes and names the last look asked for.
        self._slots: set[str] = set()
        self.further: Future[Further] | None = None
        self._turns = ComparisonTurns()
        # The comparisons that take long. Each comes with the first further look after its end.
        self._apart: dict[str, Future[Comparison | None]] = {}

    @property
    def hashing(self) -> list[Future[Any]]:
        return [each for each in self._apart.values() if not each.done()]

    @property
    def is_comparing(self) -> bool:
        """Also while a member that seems down may still be hashing."""
        return bool(self._apart) or self._ports.runtime.now() < self._turns.stalled_until

    def look(self, config: ClusterConfig, *, full: bool, sample: bool = False) -> Observation:
        if config != self._config:
            self._config, self._kept = config, {}
            self._zone.forget_records()
        self._looked_at = now = self._ports.runtime.now()
        kept = {name: read for name, (read, until) in self._kept.items() if now < until}
        if "groups" not in kept:
            kept.pop("instances", None)
        observer = Observer(self._ports, config, self._zone)

        def observe() -> Observation:
            seen = observer.observe(full, kept, sample=sample)
            return with_changes(self._ports.changes, config, seen)

        seen = self._lease.during(observe)
        self._slots = {*config.slots, *seen.stored.ledger_or_empty.slots}
        self._turns.see(seen, while_hashing=bool(self._apart or self.further))
        for name in _LISTINGS:
            if name not in kept:
                # A failed read is kept too, which is what backs off from a throttled API.
                self._kept[name] = getattr(seen, name), self._ports.runtime.now() + _KEEP
        return self._verifier.onto(seen)

    def await_zone(self, config: ClusterConfig, seen: Observation) -> Observation:
        """For a pass that has nothing else to do."""
        self._lease.wait_unless_woken(self._zone.calls, PATIENCE)
        return self._zone.onto(config, seen)

    def look_further(self, config: ClusterConfig, seen: Observation) -> None:
        if self.further is None:
            observer = Observer(self._ports, config)
            quick = [etcd for etcd in seen.etcd if not is_felt(roster_of(seen, etcd))]
            due = self._turns.take(config.name, seen, quick, self._ports.runtime.now())
            self.further = self._ports.runtime.start(partial(observer.further, seen, due))

    def compare_apart(self, config: ClusterConfig, seen: Observation) -> None:
        """After a further look, which a member that hashes would hold up, and mislead."""
        slow = [e for e in seen.etcd if is_felt(roster_of(seen, e)) and e not in self._apart]
        due = self._turns.take(config.name, seen, slow, self._ports.runtime.now())
        self._apart |= Observer(self._ports, config).start_comparing(seen, due)

    def take_further(self) -> Further | None:
        if self.further is None or not self.further.done():
            return None
        arrived, self.further = self.further.result(), None
        ended = [etcd for etcd, each in self._apart.items() if each.done()]
        outcomes = {etcd: self._apart.pop(etcd).result() for etcd in ended}
        return replace(arrived, comparisons=outcomes | arrived.comparisons)

    def last_look(self) -> Observation | None:
        """It is good for one more plan, so that a healthy sweep reads everything once."""
        recent = self._ports.runtime.now() - self._looked_at < _KEEP
        return self._untouched if recent else None

    def note(self, seen: Observation, plan: Plan) -> None:
        """`seen` has the ledger as the plan left it."""
        outdated = plan.steps or plan.facts or seen.stored.requests or seen.awaits_zone
        self._untouched = None if outdated else seen
        self._turns.note_outcomes(seen)
        steps = [step for step in plan.steps if not isinstance(step, Heartbeat)]
        if any(isinstance(step, ChangeRecords) for step in steps):
            self._zone.forget_records()
        if plan.ledger and plan.ledger.mode == "managed" and plan.ledger.slots.keys() - self._slots:
            self._kept.pop("volumes", None)
        if any(isinstance(step, ScalingStep) for step in steps):
            self._kept.pop("groups", None)
        if any(isinstance(step, ComputeStep) for step in steps) or _are_volumes_moving(seen):
            self._kept.pop("volumes", None)
        if _are_instances_moving(seen):
            self._kept.pop("instances", None)

    def hear_of_a_failed_change(self) -> None:
        self._zone.has_failed_a_change = True

    def hear_of_a_report(self) -> None:
        self._untouched = None

    def hear_of_an_event(self) -> None:
        self._untouched = None
        self._kept = {}


def _are_volumes_moving(seen: Observation) -> bool:
    ledger = seen.stored.ledger
    if isinstance(seen.volumes, Unknown) or not isinstance(ledger, Ledger):
        return False
    seats = (seat for record in ledger.etcd.values() for seat in record.seats.values())
    if any(seat.attaching or seat.creating or seat.volume_missing_since for seat in seats):
        return True
    return any(
        volume.state == "creating" or (volume.attachment and volume.attachment.state != "attached")
        for volume in seen.volumes.values()
    )


def _are_instances_moving(seen: Observation) -> bool:
    """Also while one is missing, as only reads that were really made may count against it."""
    known = seen.stored.ledger_or_empty.instances.values()
    if any(instance.missing_since and instance.gone_at is None for instance in known):
        return True
    return any(
        isinstance(one, Instance) and one.state == "pending" for one in seen.instances.values()
    )
