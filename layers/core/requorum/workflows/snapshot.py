"""Take one cluster's snapshots, delete those that have expired, and have one rehearsed daily.

It needs no lease and ignores a pause: it changes nothing in the cluster.
"""

from collections.abc import Callable, Generator, Iterable
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import partial
from math import inf
from typing import Any, Protocol

from requorum.model.base import EtcdId, Time
from requorum.model.config import ClusterConfig, EtcdConfig
from requorum.model.errors import Conflict, NotRegistered, RequorumError, Unavailable
from requorum.model.journal import Entry
from requorum.model.observation import Answer, Target
from requorum.model.orders import SnapshotOrder
from requorum.model.requests import Wake
from requorum.model.snapshots import Snapshot
from requorum.planning.draft import Draft
from requorum.planning.guards.comparison import finding, marked, patience
from requorum.planning.guards.compressing import to_unpack, why_not_compress
from requorum.planning.guards.snapshot_sources import sources, why_no_source, why_unchecked
from requorum.planning.guards.snapshots import Superseded, fulfils, may_prune
from requorum.ports import Ports
from requorum.workflows.compare import compare
from requorum.workflows.daily_rehearsal import DailyRehearsal
from requorum.workflows.observe import Observer
from requorum.workflows.pruning import Pruning

# A snapshot that a loss sets off may meet the election that follows it.
_LOOKS = 3
_ELECTIONS_BETWEEN_LOOKS = 1.5
# Left for aborting the upload and writing the journal.
_RESERVE_SECONDS = 20
# An instance that AWS has warned of has two minutes, so a small database gets only seconds.
_COMPARE_SECONDS = (10, inf)
# Of the function's time, so that over half is left for the upload.
_COMPARE_SHARE = 0.45


class Source(Protocol):
    def stream(
        self, spec: EtcdConfig, target: Target, cluster_id: EtcdId, timeout: float
    ) -> Generator[bytes, None, None]: ...


class Archive(Protocol):
    def list(self, cluster: str, etcd: str) -> tuple[Snapshot, ...]: ...

    def save(
        self,
        cluster: str,
        etcd: str,
        member: Answer,
        at: Time,
        pieces: Iterable[bytes],
        unchecked: bool = False,
    ) -> Snapshot: ...

    def save_compressed(
        self,
        cluster: str,
        etcd: str,
        member: Answer,
        at: Time,
        pieces: Iterable[bytes],
        unchecked: bool = False,
    ) -> Snapshot: ...

    def unpack(self, snapshot: Snapshot) -> Snapshot:
        """Store a plain copy beside a compressed one."""

    def delete(self, snapshot: Snapshot) -> None: ...


def snapshot(
    ports: Ports,
    source: Source,
    archive: Archive,
    order: SnapshotOrder,
    deadline: Time,
    wake: Callable[[Wake], None] | None = None,
) -> None:
    """A failure is journalled, not raised: the next order comes sooner than a retry would help.

    `wake` starts a repair, which alone may write a difference to the ledger.
    """
    run = _Run(ports, source, archive, order, deadline, wake)
    if order.only_tells:
        # A cluster file that cannot be read has a hold of its own, and the next snapshot tells.
        with suppress(RequorumError):
            for etcd in ports.clusters.load(order.cluster).etcd:
                run.rehearse(etcd, DailyRehearsal.tell)
        return
    try:
        outcomes = run.take_all(ports.clusters.load(order.cluster))
    except NotRegistered:
        raise
    except RequorumError as error:
        run.say("failed", "take a snapshot", str(error), code="snapshot")
        outcomes = [_Outcome(False, str(error))]
    if order.request_id:
        code = "ok" if all(outcome.ok for outcome in outcomes) else "failed"
        run.say("finished", "; ".join(outcome.text for outcome in outcomes), code=code)
    for outcome in outcomes:
        if outcome.seen:
            draft, etcd = outcome.seen
            run.rehearse(etcd, partial(DailyRehearsal.tend, state=draft, taken=outcome.taken))


@dataclass(frozen=True)
class _Outcome:
    ok: bool
    text: str
    # When the newest stored snapshot began.
    newest: Time | None = None
    # Of an etcd cluster that was tried.
    seen: tuple[Draft, str] | None = None
    taken: Snapshot | None = None


@dataclass(frozen=True)
class _Run:
    ports: Ports
    source: Source
    archive: Archive
    order: SnapshotOrder
    deadline: Time
    wake: Callable[[Wake], None] | None

    def say(self, kind: Any, text: str, because: str = "", **more: Any) -> None:
        now, cluster = self.ports.runtime.now(), self.order.cluster
        entry = Entry(
            at=now, kind=kind, text=text, because=because, request_id=self.order.request_id, **more
        )
        self.ports.notifications.log(cluster, entry)
        self.ports.store.append(cluster, [entry])

    def take_all(self, config: ClusterConfig) -> list[_Outcome]:
        if config.dry_run:
            if self.order.request_id:
                self.say("would", "take a snapshot", self.order.cause)
            return [_Outcome(False, "no snapshot was taken, because of dry_run: true")]
        runtime = self.ports.runtime
        draft = self._look(config)
        if draft.off and draft.off.emptied:
            # Nothing runs and nothing changes, so the last snapshot does not age.
            self.ports.notifications.measure(config.name, {"SnapshotAgeSeconds": 0})
            return [_Outcome(False, f"{config.name} is switched off")]
        work = [runtime.start(partial(self._keep, draft, etcd)) for etcd in config.etcd]
        outcomes = [each.result() for each in work]
        # With no snapshot to date, the cluster has been without one for as long as it has run.
        born = min((master.launched_at for master in draft.masters()), default=draft.now)
        oldest = min(born if outcome.newest is None else outcome.newest for outcome in outcomes)
        self.ports.notifications.measure(
            config.name, {"SnapshotAgeSeconds": max(runtime.now() - oldest, 0)}
        )
        return outcomes

    def rehearse(self, etcd: str, work: Callable[[DailyRehearsal], None]) -> None:
        try:
            if port := self.ports.rehearsals:
                work(DailyRehearsal(self.ports, port, self.order.cluster, etcd))
        except Conflict:
            pass
        except RequorumError as error:
            self.say("warning", f"the rehearsals of {etcd} were not seen to", str(error))

    def _look(self, config: ClusterConfig) -> Draft:
        runtime = self.ports.runtime
        for looks_left in reversed(range(_LOOKS)):
            draft = Draft(config, Observer(self.ports, config).observe(full=False), runtime.now())
            rosters = map(draft.roster, config.etcd)
            if not looks_left or all(each.has_quorum or not each.answers for each in rosters):
                break
            election = int(draft.distribution.usual_flags.get("election-timeout", 1000)) / 1000
            runtime.sleep(_ELECTIONS_BETWEEN_LOOKS * election)
        return draft

    def _keep(self, draft: Draft, etcd: str) -> _Outcome:
        stored: tuple[Snapshot, ...] = ()
        # Not knowing the old snapshots is no reason to go without a new one.
        with suppress(RequorumError):
            stored = self.archive.list(self.order.cluster, etcd)
        if wanted := to_unpack(draft, etcd, stored):
            self._unpack(wanted)
        newest = stored[0] if stored else None
        if newest and fulfils(newest, self.order.at, draft.record(etcd).cluster_id, draft.now):
            return _Outcome(True, f"{newest.key} is newer than the order", newest.at)
        draft = self._compared(draft, etcd)
        self._pass_on(draft, etcd)
        try:
            taken = self._take(draft, etcd)
        except RequorumError as error:
            self.say("failed", f"take a snapshot of {etcd}", str(error), code="snapshot")
            text = f"no snapshot of {etcd}: {error}"
            return _Outcome(False, text, newest.at if newest else None, (draft, etcd))
        text = f"stored {taken.key} (revision {taken.revision}, {taken.size / 2**20:.1f} MiB)"
        if taken.unchecked:
            text += f", which no majority could be compared with ({why_unchecked(draft, etcd)})"
        if draft.config.snapshots.compress and (why := why_not_compress(draft)):
            text += f"; it is not compressed, as {why}"
        seconds = self.ports.runtime.now() - taken.at
        self.say("snapshot", text, self.order.cause, seconds=seconds)
        try:
            if may_prune(finding(draft, etcd).odd):
                self._prune(draft.config, taken, stored)
        except RequorumError as error:
            self.say("warning", f"old snapshots of {etcd} were not deleted", str(error))
        return _Outcome(True, text, taken.at, (draft, etcd), taken)

    def _unpack(self, wanted: Snapshot) -> None:
        because = "the recovery has only agents that are too old to unpack it"
        try:
            self.say("snapshot", f"stored {self.archive.unpack(wanted).key}", because)
        except RequorumError as error:
            self.say("failed", f"unpack {wanted.key}", str(error), code="snapshot")

    def _compared(self, draft: Draft, etcd: str) -> Draft:
        roster, seen = draft.roster(etcd), draft.seen
        seconds = patience(roster, *_COMPARE_SECONDS)
        in_all = _COMPARE_SHARE * (self.deadline - self.ports.runtime.now())
        comparison = compare(self.ports, draft.config.etcd[etcd], roster, seconds, in_all)
        views = {**seen.etcd, etcd: draft.view(etcd).but(comparison=comparison)}
        return Draft(draft.config, seen.but(etcd=views), draft.now)

    def _pass_on(self, draft: Draft, etcd: str) -> None:
        """Tell of a difference that the ledger does not have yet."""
        found = finding(draft, etcd)
        news = found.odd - marked(draft, etcd) or (not draft.record(etcd).split and found.split)
        if not news:
            return
        hosts = ", ".join(sorted(draft.roster(etcd).host_of(member) or member for member in news))
        text = f"the data of {etcd} differs on {hosts}"
        self.say("warning", text, f"the members' hashes at revision {found.revision}")
        # An asked repair compares at once, whatever the size. If it is lost, the timer is left.
        asked = f"compare-{self.ports.runtime.nonce()[:16]}"
        try:
            if self.wake:
                self.wake(Wake(cluster=self.order.cluster, cause=text, request_id=asked))
        except RequorumError as error:
            self.say("warning", "repair was not told of the difference", str(error))

    def _take(self, draft: Draft, etcd: str) -> Snapshot:
        spec, roster = draft.config.etcd[etcd], draft.roster(etcd)
        failure: RequorumError = Unavailable(why_no_source(draft, etcd))
        compress = draft.config.snapshots.compress and not why_not_compress(draft)
        save = self.archive.save_compressed if compress else self.archive.save
        for member_id in sources(draft, etcd):
            at, member = self.ports.runtime.now(), roster.answer_of(member_id)
            if member is None or (seconds := self.deadline - at - _RESERVE_SECONDS) <= 0:
                raise Unavailable(f"the function's time is up; before that: {failure}")
            stream = self.source.stream(
                spec, roster.target_of(member_id), member.cluster_id, seconds
            )
            unchecked = member_id not in finding(draft, etcd).agreeing
            try:
                with closing(stream):
                    return save(self.order.cluster, etcd, member, at, stream, unchecked)
            except RequorumError as error:
                failure = error
        raise failure

    def _prune(self, config: ClusterConfig, taken: Snapshot, stored: tuple[Snapshot, ...]) -> None:
        if doubt := Pruning(self.ports, config, taken, stored).run(self._delete):
            self.say("wait", f"old snapshots of {taken.etcd} are kept for now", doubt.why)

    def _delete(self, proof: Superseded) -> None:
        self.archive.delete(proof.snapshot)
