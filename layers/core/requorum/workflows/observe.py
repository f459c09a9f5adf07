"""Reading the world for one pass. A read that fails is Unknown."""

from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Future, wait
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar

from requorum.model.base import Unknown
from requorum.model.certificates import Authority, KubernetesView, SigningRequest
from requorum.model.comparison import Comparison
from requorum.model.config import ClusterConfig
from requorum.model.ledger import EtcdRecord, Ledger
from requorum.model.mail import Mailbox
from requorum.model.observation import (
    EtcdView,
    Group,
    Instance,
    Observation,
    Volume,
)
from requorum.model.renewal import ClientCertificate
from requorum.model.root_disks import is_root_disk
from requorum.model.snapshots import Snapshot
from requorum.model.targets import TargetGroup
from requorum.planning.draft import Draft
from requorum.planning.facts.instances import track_instances
from requorum.planning.facts.recall import unlisted_slots
from requorum.planning.guards.comparison import is_felt, patience
from requorum.planning.guards.signing import may_need_successor, witnesses
from requorum.planning.state.names import record_keys
from requorum.planning.state.roster import Roster
from requorum.ports import Ports, or_unknown
from requorum.workflows.compare import compare
from requorum.workflows.instance_source import instance_source
from requorum.workflows.probes import Probes
from requorum.workflows.zone_watch import ZoneWatch

T = TypeVar("T")

_SURVEY_PATIENCE = 3
# The least, and the most.
_COMPARE_SECONDS = (4, 60)


def _record_of(seen: Observation, etcd: str) -> EtcdRecord:
    return seen.stored.ledger_or_empty.etcd.get(etcd) or EtcdRecord()


def roster_of(seen: Observation, etcd: str) -> Roster:
    return Roster(seen.etcd[etcd], _record_of(seen, etcd).cluster_id)


@dataclass(frozen=True)
class Further:
    """The reads that etcd's repair never waits for."""

    kubernetes: KubernetesView | Unknown | None = None
    domains: tuple[str, ...] | Unknown = ()
    authorities: dict[str, Authority | Unknown] = field(default_factory=dict)
    comparisons: dict[str, Comparison | None] = field(default_factory=dict)
    target_groups: tuple[TargetGroup, ...] | Unknown | None = None
    client_certificates: dict[str, ClientCertificate | Unknown] | None = None

    def onto(self, seen: Observation) -> Observation:
        views = {
            name: view.but(
                authority=view.authority or self.authorities.get(name),
                comparison=view.comparison or self.comparisons.get(name),
            )
            for name, view in seen.etcd.items()
        }
        return seen.but(
            kubernetes=self.kubernetes,
            domains=self.domains,
            etcd=views,
            target_groups=self.target_groups,
            client_certificates=self.client_certificates,
        )


class Observer:
    def __init__(self, ports: Ports, config: ClusterConfig, zone: ZoneWatch | None = None) -> None:
        self._ports = ports
        self._config = config
        self._own_zone = zone
        self._source = instance_source(ports, config)

    def _start(self, read: Callable[[], T]) -> Future[T | Unknown]:
        return self._ports.runtime.start(partial(or_unknown, read))

    def observe(
        self, full: bool = True, kept: Mapping[str, Any] | None = None, *, sample: bool = False
    ) -> Observation:
        """Everything but `Further`, and Route 53 only if `full`. Raises if the table is down.

        `kept` holds fields of an earlier observation that need not be read again. With `sample`,
        one page of Route 53 will do.
        """
        ports, config = self._ports, self._config

        def start(field: str, read: Callable[[], T]) -> Future[T | Unknown]:
            if not kept or field not in kept:
                return self._start(read)
            done: Future[T | Unknown] = Future()
            done.set_result(kept[field])
            return done

        named = [group.name for group in config.groups]
        reading_groups = start("groups", partial(self._source.groups, named))
        # The ledger is read first, so that every view of etcd is newer than what it records.
        stored = ports.store.read(config.name)
        ledger = stored.ledger_or_empty
        probes = Probes(ports, config, ledger)
        reading_volumes = start("volumes", partial(self._volumes, ledger))
        known = _zones_of_the_living(ledger, {})
        # While the groups are on their way. Few passes find a new instance in them.
        is_ahead = known and not reading_groups.done() and "instances" not in (kept or {})
        ahead = ports.runtime.start(partial(ports.compute.instances, known)) if is_ahead else None
        keys = record_keys(config, dict.fromkeys((*config.slots, *ledger.slots)))
        wanted = full and keys and "records" not in (kept or {})
        zone = (self._own_zone or ZoneWatch(ports)) if wanted else None
        if zone and config.dns:
            zone.read(config.dns.zone_id, keys, sample=sample)
        groups = self._with_dropped_groups(reading_groups.result(), ledger)
        zones = _zones_of_the_living(ledger, groups)
        in_trial = any(record.settings.trial for record in ledger.etcd.values())
        reading_mail = self._start(partial(self.mail, zones, in_trial=in_trial))
        instances = kept.get("instances") if kept else None
        if instances is None:
            rest = {i: zone for i, zone in zones.items() if not (ahead and i in known)}
            instances = ports.compute.instances(rest) if rest else {}
            instances = {**ahead.result(), **instances} if ahead else instances
        views = probes.collect(groups, instances)
        if unlisted := unlisted_slots(config, ledger, views):
            reading_volumes = self._start(partial(self._volumes, ledger, unlisted))
        mail = reading_mail.result()
        seen = Observation(
            stored=stored,
            groups=groups,
            instances=instances,
            volumes=reading_volumes.result(),
            records=kept.get("records") if kept and full else None,
            mail=mail,
            etcd=views,
            signing_requests=self._signing_requests(mail),
            bucket=ports.snapshots.bucket,
            nonce=ports.runtime.nonce(),
        )
        seen = seen.but(etcd={name: self._complete(seen, name) for name in views})
        return zone.onto(config, seen) if zone else seen

    def mail(self, instance_ids: Iterable[str], *, in_trial: bool = False) -> dict[str, Mailbox]:
        """A trial has to be ended, whatever mode the file has come to name."""
        ids = list(instance_ids)
        if not ids or not (self._config.has_agent or in_trial):
            return {}
        return self._ports.store.mail(ids, list(self._config.etcd))

    def further(self, seen: Observation, compared: Iterable[str] = ()) -> Further:
        """`compared` are the etcd clusters whose members' data is to be compared."""
        ports, config = self._ports, self._config
        comparisons = self.start_comparing(seen, compared)
        authorities = {
            name: self._start(partial(self._authority, seen, name))
            for name, spec in config.etcd.items()
            if spec.tls != "none"
        }
        arns, balancers = config.target_groups, ports.balancers
        targets = self._start(partial(balancers.groups, arns)) if arns and balancers else None
        view: KubernetesView | Unknown | None = None
        domains: tuple[str, ...] | Unknown = ()
        if config.kubernetes:
            draft = Draft(config, seen, ports.runtime.now())
            track_instances(draft)
            masters = draft.masters()
            view = or_unknown(partial(ports.kubernetes.view, config, masters))
            domains = self._domains(view, masters)
        return Further(
            view,
            domains,
            {name: read.result() for name, read in authorities.items()},
            {name: read.result() for name, read in comparisons.items()},
            targets.result() if targets else None,
            self._client_certificates(),
        )

    def start_comparing(
        self, seen: Observation, etcds: Iterable[str]
    ) -> dict[str, Future[Comparison | None]]:
        return {
            name: self._compare(seen, name, patience(roster_of(seen, name), *_COMPARE_SECONDS))
            for name in etcds
        }

    def _client_certificates(self) -> dict[str, ClientCertificate | Unknown] | None:
        """After the reads that have used these secrets, so that none is fetched for this."""
        port, config = self._ports.credentials, self._config
        if port is None or not config.has_agent:
            return None
        users: dict[str | None, str | None] = {
            spec.secret: name for name, spec in config.etcd.items() if spec.tls == "mutual"
        }
        if config.kubernetes:
            users[config.kubernetes.secret] = None
        read = {name: or_unknown(partial(port.certificate, config, e)) for name, e in users.items()}
        return {name: found for name, found in read.items() if name and found}

    def _compare(self, seen: Observation, etcd: str, seconds: float) -> Future[Comparison | None]:
        spec, roster = self._config.etcd[etcd], roster_of(seen, etcd)
        return self._ports.runtime.start(partial(compare, self._ports, spec, roster, seconds))

    def survey(self, source: str | None = None) -> Observation:
        """One look at everything, within seconds. `source` may be another cluster's snapshot."""
        ports, config = self._ports, self._config
        listings = {
            name: self._start(partial(self._snapshots, name, source)) for name in config.etcd
        }
        seen = self.observe()
        # `status --watch` surveys every few seconds, which only a small database does not feel.
        small = [name for name in config.etcd if not is_felt(roster_of(seen, name))]
        comparisons = {name: self._compare(seen, name, _SURVEY_PATIENCE) for name in small}
        further = ports.runtime.start(partial(self.further, seen))
        if wait([further], _SURVEY_PATIENCE).done:
            seen = further.result().onto(seen)
        elif config.kubernetes:
            seen = seen.but(kubernetes=Unknown(cause=f"no answer in {_SURVEY_PATIENCE} s"))
        views = {
            name: view.but(
                snapshots=listings[name].result(),
                comparison=comparisons[name].result() if name in comparisons else None,
            )
            for name, view in seen.etcd.items()
        }
        return seen.but(etcd=views)

    def _with_dropped_groups(
        self, groups: dict[str, Group] | Unknown, ledger: Ledger
    ) -> dict[str, Group] | Unknown:
        """A slot's own group leaves the cluster file before its instance has been retired."""
        bound = (ledger.instances.get(record.instance_id or "") for record in ledger.slots.values())
        dropped = {known.group for known in bound if known and not self._config.group(known.group)}
        if isinstance(groups, Unknown) or dropped <= groups.keys():
            return groups
        more = or_unknown(partial(self._source.groups, sorted(dropped)))
        return more if isinstance(more, Unknown) else {**groups, **more}

    def _volumes(self, ledger: Ledger, more: Iterable[str] = ()) -> dict[str, Volume]:
        slots = dict.fromkeys((*self._config.slots, *ledger.slots, *more))
        specs = [spec.volume for spec in self._config.etcd.values() if spec.volume]
        if not self._config.has_slots:
            return {}
        seats = [seat for record in ledger.etcd.values() for seat in record.seats.values()]
        recorded = {volume for seat in seats for volume in (seat.volume_id, seat.ran_on) if volume}
        recorded = {volume for volume in recorded if not is_root_disk(volume)}
        patterns = [spec.patterns(slot) for spec in specs for slot in slots]
        if not self._config.changes_members:
            patterns += [spec.hidden_patterns(slot) for spec in specs for slot in slots]
        return self._ports.compute.volumes(patterns, sorted(recorded))

    def _signing_requests(self, mail: dict[str, Mailbox] | Unknown) -> dict[str, SigningRequest]:
        reports = () if isinstance(mail, Unknown) else (box.report for box in mail.values())
        return {
            pem: self._ports.pki.parse(pem)
            for report in filter(None, reports)
            for duty in report.duties.values()
            for pem in duty.requests.values()
        }

    def _complete(self, seen: Observation, etcd: str) -> EtcdView:
        """Add the reads that only some decisions need."""
        view, record = seen.etcd[etcd], _record_of(seen, etcd)
        secured = self._config.etcd[etcd].tls != "none"
        if (port := self._ports.credentials) and secured and self._config.launches_etcd:
            spec = self._config.etcd[etcd]
            # `rotate-ca` asks for a repair, as a secret is otherwise kept for minutes.
            nudged = any(request.action == "repair" for request in seen.stored.requests)
            moving = record.move or any(had.trust for had in record.settings.in_use)
            if moving or nudged or port.hints_at_move(spec):
                read = partial(port.asked, spec, self._config.timers.probe)
                view = view.but(asked=or_unknown(read))
        asks = secured and (_is_a_master_to_go(seen) or _has_unanswered_requests(seen, etcd))
        if asks or may_need_successor(self._config, etcd, view):
            view = view.but(authority=or_unknown(partial(self._authority, seen, etcd)))
        if self._needs_snapshots(seen):
            asked = (request.source for request in seen.stored.requests if request.source)
            source = next(asked, _source_of(record))
            view = view.but(snapshots=or_unknown(partial(self._snapshots, etcd, source)))
        return view

    def _needs_snapshots(self, seen: Observation) -> bool:
        """Whether any etcd cluster does, as a recovery is proposed for all of them together."""
        if (off := seen.stored.ledger_or_empty.off) and not off.emptied:
            return True
        for etcd, spec in self._config.etcd.items():
            record = _record_of(seen, etcd)
            serving = any(answer.serves for answer in seen.etcd[etcd].answers.values())
            # What serves may be an empty cluster, and only the snapshots name the real one.
            unpinned = record.cluster_id is None
            unattended = self._config.recovery == "automatic" and not serving
            upgrading = spec.version not in (None, record.version)
            if record.recovery or upgrading or unpinned or unattended:
                return True
        return any(request.action in ("bootstrap", "recover") for request in seen.stored.requests)

    def _snapshots(self, etcd: str, source: str | None) -> tuple[Snapshot, ...]:
        listed = self._ports.snapshots.list(self._config.name, etcd)
        match (source or "").split("/"):
            case ["snapshots", cluster, name, _] if name == etcd and cluster != self._config.name:
                theirs = self._ports.snapshots.list(cluster, etcd)
                return (*listed, *(snapshot for snapshot in theirs if snapshot.key == source))
            case ["snapshots", self._config.name, name, "imported", _] if name == etcd:
                brought = self._ports.snapshots.imported(self._config.name, etcd)
                return (*listed, *(snapshot for snapshot in brought if snapshot.key == source))
        return listed

    def _authority(self, seen: Observation, etcd: str) -> Authority:
        pinned = _record_of(seen, etcd).cluster_id
        live = witnesses(seen.etcd[etcd], pinned)
        return self._ports.pki.authority(self._config.etcd[etcd], live, self._config.timers.probe)

    def _domains(
        self, view: KubernetesView | Unknown, masters: list[Instance]
    ) -> tuple[str, ...] | Unknown:
        vpc_id = next((master.vpc_id for master in masters if master.vpc_id), None)
        csrs = () if isinstance(view, Unknown) else view.csrs
        if vpc_id and any(csr.state in ("pending", "approved") for csr in csrs):
            return or_unknown(partial(self._ports.compute.domains, vpc_id))
        return ()


def _source_of(record: EtcdRecord) -> str | None:
    """While a source is being checked, only the agreement names it."""
    if (recovery := record.recovery) is None:
        return None
    return recovery.snapshot_key or (recovery.agreed.source if recovery.agreed else None)


def _zones_of_the_living(ledger: Ledger, groups: dict[str, Group] | Unknown) -> dict[str, str]:
    read = () if isinstance(groups, Unknown) else groups.values()
    zones = {
        instance_id: listed.zone
        for group in read
        for instance_id, listed in group.instances.items()
        if instance_id not in ledger.instances and not listed.lifecycle.startswith("Warmed")
    }
    return {i: known.zone for i, known in ledger.instances.items() if known.gone_at is None} | zones


def _is_a_master_to_go(seen: Observation) -> bool:
    """A healthy one goes only once the CA is known to be good for its successor."""
    groups = () if isinstance(seen.groups, Unknown) else seen.groups.values()
    states = (listed.lifecycle for group in groups for listed in group.instances.values())
    asked = any(request.action == "replace" for request in seen.stored.requests)
    return asked or bool({"Terminating:Wait", "ReplacingRootVolume:Wait"} & set(states))


def _has_unanswered_requests(seen: Observation, etcd: str) -> bool:
    if isinstance(seen.mail, Unknown):
        return False
    for box in seen.mail.values():
        duty, grant = box.report.duties.get(etcd) if box.report else None, box.grants.get(etcd)
        answered = {issued.request_digest for issued in grant.issued.values()} if grant else set()
        asked = duty.requests.values() if duty else ()
        if any(seen.signing_requests[pem].digest not in answered for pem in asked):
            return True
    return False
