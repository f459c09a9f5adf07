"""One invocation of a function: its ports, with every call passing the faults and the checks."""

from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from threading import Condition
from types import SimpleNamespace

from greenlet import getcurrent

from requorum.model.base import Unknown
from requorum.model.errors import RequorumError, Unavailable
from requorum.model.observation import NoAnswer
from requorum.ports import Ports
from tests.simulation.model import tooling
from tests.simulation.model.faults import Crash
from tests.simulation.model.threads import Thread

LATENCY = 0.005
STORE_READS = ("wakeup_requests", "read", "mail", "journal")
STORE_WRITES = (
    "acquire", "request_wakeup", "renew", "release", "fence", "write_ledger", "write_assignment",
    "write_grant", "forget_instance", "write_standing", "set_pause", "put_request",
    "delete_request", "append", "end_pause",
)  # fmt: skip


class Done(Future):
    """Work that has ended. An ordinary future spends more on its lock than most work takes."""

    _condition = Condition()
    _state = "FINISHED"

    def __init__(self, result, error):
        self._result, self._exception, self._waiters = result, error, []

    def done(self):
        return True

    def result(self, timeout=None):
        if self._exception:
            raise self._exception
        return self._result


class Invocation:
    def __init__(self, world, deadline, latency=LATENCY):
        self.world, self.clock, self.deadline = world, world.clock, deadline
        self.latency = latency
        self.dead = False
        self.owner = None
        self.ledger_seen = None
        # When it last began to observe. It cannot know of anything later.
        self.looked_at = self.clock.now
        # It has passed a fence since then, and no step has used that yet.
        self.is_fenced = False

    def now(self):
        return self.clock.now

    def sleep(self, seconds):
        self._spend(max(seconds, self.world.shortest_sleep))

    def _spend(self, seconds):
        self.clock.sleep(seconds)
        if self.dead or self.clock.now > self.deadline:
            self.dead = True
            raise Crash

    def nonce(self):
        return f"{self.world.rng.getrandbits(128):032x}"

    def stall(self, seconds):
        """Whoever started this work goes on meanwhile."""
        getattr(getcurrent(), "let_starter_go_on", lambda: None)()
        self._spend(seconds if self.latency else 0)

    def start(self, work):
        # Threads are dear, and differ from a plain call only where something hangs.
        effects = {self.world.dns.outage, *(each.effect for each in self.world.faults)}
        hashes_slowly = any(raft.hashing for raft in self.world.rafts.values())
        if self.latency and (hashes_slowly or {"hang", "slow"} & effects):
            return Thread(self, work)
        try:
            return Done(work(), None)
        except Exception as error:
            return Done(None, error)

    def _die(self, fault):
        self.dead = True
        if fault.action:
            fault.action()
        raise Crash

    def _land(self, name, changing, work, args, basis):
        if not changing:
            return work(*args)
        with self.world.promises.watching(self, name, args, basis):
            return work(*args)

    def _land_late(self, *call):
        with suppress(RequorumError):
            self._land(*call)

    def call(self, name, changing, work, *args, stale=None):
        if self.dead:
            raise Crash
        if self.latency:
            self._spend(self.latency)
        world = self.world
        world.calls.append((self.clock.now, name, changing))
        if name == "store.read":
            self.looked_at, self.is_fenced = self.clock.now, False
            self.ledger_seen = world.table.stored.ledger
            world.passes += 1
        elif name == "notifications.announce":
            # An alert can take longer than the lease lasts.
            self.is_fenced = False
        elif changing:
            world.promises.starting(self, name, args)
        call = (name, changing, work, args, self.looked_at)
        if not world.faults or (fault := world.faults.strike(name, changing)) is None:
            return self._land(*call)
        world.note(f"fault: {fault.effect} at {name}")
        match fault.effect:
            case "crash before":
                self._die(fault)
            case "crash after":
                self._land_late(*call)
                self._die(fault)
            case "freeze":
                self._spend(fault.seconds)
            case "slow":
                self.stall(fault.seconds)
            case "hang":
                self.stall(fault.seconds)
                raise fault.failure(name)
            case "meanwhile":
                fault.action()
            case "stale":
                if stale:
                    return stale(*args, fault.seconds)
            case "land late":
                self.clock.after(fault.seconds, self._land_late, *call)
                raise fault.failure(name)
            case "lose reply":
                self._land_late(*call)
                raise fault.failure(name)
            case "fail":
                raise fault.failure(name)
        return self._land(*call)

    def _reader(self, name, work, *, may_lag=False):
        return partial(self.call, name, False, work, stale=work if may_lag else None)

    def _applier(self, service, work):
        def apply(*args):
            return self.call(f"{service}.{type(args[-1]).__name__}", True, work, *args)

        return apply

    def _store_call(self, method, *args, **options):
        work = getattr(self.world.table, method)
        if options:
            work = partial(work, **options)
        return self.call(f"store.{method}", method not in STORE_READS, work, *args)

    def _instances(self, zones):
        read = self.world.ec2.read_instances
        try:
            return self.call("compute.instances", False, read, zones, stale=read)
        except RequorumError as error:
            return dict.fromkeys(zones, Unknown(cause=str(error)))

    def _probe(self, spec, target, timeout):
        try:
            return self.call("etcd.probe", False, self.world.etcd.probe, spec, target, timeout)
        except RequorumError as error:
            return NoAnswer(kind="timeout", detail=str(error))

    def _in_zone(self, method, zone_id, argument):
        self.world.dns.reach(self, changing=method in ("apply", "rehearse"))
        return getattr(self.world.dns.zone(zone_id), method)(argument)

    def _kubernetes(self, config, masters):
        if config.kubernetes != self.world.config.kubernetes:
            raise Unavailable("no API server answers at that port, or to that secret")
        return self.world.kubernetes.view(config, masters)

    def _start_snapshot(self, cluster, cause, request_id=None):
        self.call("snapshots.start", True, self.world.bucket.order)

    def ports(self):
        world, port, reader = self.world, SimpleNamespace, self._reader
        methods = (*STORE_READS, *STORE_WRITES)
        return Ports(
            runtime=self,
            clusters=port(
                load=reader("clusters.load", lambda name: world.file),
                last_sound=reader("clusters.last_sound", lambda name: world.file),
            ),
            store=port(**{method: partial(self._store_call, method) for method in methods}),
            compute=port(
                instances=self._instances,
                volumes=reader("compute.volumes", world.ec2.read_volumes, may_lag=True),
                selected=reader("scaling.groups", partial(tooling.selected, world), may_lag=True),
                domains=reader("compute.domains", lambda vpc_id: world.ec2.domains),
                apply=self._applier("compute", world.ec2.apply),
            ),
            scaling=port(
                groups=reader("scaling.groups", world.scaling.read, may_lag=True),
                apply=self._applier("scaling", world.scaling.apply),
            ),
            dns=port(
                records=reader("dns.records", partial(self._in_zone, "read")),
                sample=reader("dns.records", partial(self._in_zone, "sample")),
                rehearse=reader("dns.rehearse", partial(self._in_zone, "rehearse")),
                apply=self._applier("dns", lambda step: self._in_zone("apply", step.zone_id, step)),
            ),
            etcd=port(
                probe=self._probe,
                digest=reader("etcd.digest", partial(world.etcd.digest, self.stall)),
                links=reader("etcd.links", world.etcd.links),
                apply=self._applier("etcd", world.etcd.apply),
            ),
            pki=port(
                parse=world.pki.parse,
                authority=reader("pki.authority", world.pki.authority),
                issue=reader("pki.issue", world.pki.issue),
            ),
            kubernetes=port(
                view=reader("kubernetes.view", self._kubernetes),
                apply=self._applier("kubernetes", world.kubernetes.apply),
            ),
            credentials=port(
                certificate=world.secrets.certificate,
                renew=self._applier("credentials", world.secrets.renew),
                missing_permissions=world.secrets.missing_permissions,
                hints_at_move=world.secrets.hints_at_move,
                asked=reader("credentials.asked", world.secrets.asked),
            ),
            snapshots=port(
                bucket="bucket",
                list=reader("snapshots.list", world.bucket.list),
                why_damaged=reader("snapshots.why_damaged", world.bucket.why_damaged),
                start=self._start_snapshot,
            ),
            changes=port(
                after=reader("changes.after", world.changes.after),
                rescued=reader("changes.rescued", world.changes.rescued),
                marks=reader("changes.marks", world.changes.marks),
            ),
            balancers=port(
                groups=reader("balancers.groups", world.balancer.groups),
                apply=self._applier("balancers", world.balancer.apply),
            ),
            notifications=port(
                announce=partial(
                    self.call, "notifications.announce", True, world.announcements.append
                ),
                log=lambda cluster, entry: None,
                measure=lambda cluster, values: world.metrics.update(values),
            ),
        )
