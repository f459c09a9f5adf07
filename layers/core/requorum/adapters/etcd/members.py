"""The Etcd port, and the source of snapshots."""

import re
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from requorum.adapters.etcd import wire
from requorum.adapters.etcd.session import Dialer, Failure, Session, left
from requorum.adapters.keyring import Keyring
from requorum.model import steps
from requorum.model.base import EtcdId
from requorum.model.comparison import Digest
from requorum.model.config import EtcdConfig
from requorum.model.errors import Conflict, Refused, Unavailable
from requorum.model.observation import Alarm, Answer, Member, NoAnswer, Target

T = TypeVar("T")

_STEP_SECONDS = 5.0
_DEFRAGMENT_SECONDS = 120.0
# kubeadm's liveness probe has etcd killed after eight failures, which are at least 10 s apart.
_LONGEST_STALL = 60.0
# Compared whole: "can only promote a learner member" also begins the message for a lagging one.
_OVERTAKEN = (
    "member not found",
    "Peer URLs already exists",
    "member ID already exist",
    "too many learner members in cluster",
    "can only promote a learner member",
    "not leader",
    "bad leader transferee",
)
_ALARM = re.compile(r"(?:memberID:\s*(\d+)\s+)?alarm:\s*(\w+)")
_HEARTBEATS = 5
_LEADS = re.compile(r"^etcd_server_is_leader 1$", re.M)
_HEARD = re.compile(r'^etcd_network_peer_received_bytes_total\{From="(\w+)"\} (\S+)$', re.M)
_LINK = re.compile(r'^etcd_network_active_peers\{.*Remote="([0-9a-f]{1,16})".*\} (\S+)$', re.M)


class EtcdMembers:
    def __init__(self, keyring: Keyring) -> None:
        self._dialer = Dialer(keyring)

    def probe(self, spec: EtcdConfig, target: Target, timeout: float) -> Answer | NoAnswer:
        until = time.monotonic() + timeout * 0.97
        try:
            return self._with(spec, target, until, lambda session: _answer(session, until))
        except Failure as failure:
            return NoAnswer(kind=failure.kind, detail=str(failure))
        except Exception as error:
            # Only the type: the text of an unforeseen error might quote the secret.
            return NoAnswer(kind="error", detail=f"the probe failed with {type(error).__name__}")

    def links(self, spec: EtcdConfig, target: Target, timeout: float) -> frozenset[EtcdId]:
        spec = target.dialled(spec)

        def metrics() -> str:
            until = time.monotonic() + timeout
            with _translated(target):
                return self._with(spec, target, until, lambda s: s.metrics(until))

        text = metrics()
        linked = frozenset(peer for peer, active in _LINK.findall(text) if float(active) > 0)
        if not _LEADS.search(text):
            return linked
        # A link to a hung peer stays open for minutes. But a live one answers every heartbeat.
        heartbeat = spec.flags.get("heartbeat-interval", "")
        time.sleep(_HEARTBEATS * (int(heartbeat) if heartbeat.isdecimal() else 100) / 1000)
        before, after = dict(_HEARD.findall(text)), dict(_HEARD.findall(metrics()))
        return frozenset(peer for peer in linked if after.get(peer) != before.get(peer))

    def digest(
        self, spec: EtcdConfig, target: Target, member: Answer, revision: int, timeout: float
    ) -> Digest:
        until = time.monotonic() + timeout

        def ask(session: Session) -> Digest:
            _require_cluster(session, target, member.cluster_id)
            if f"{session.status.header.member_id:x}" != member.member_id:
                raise Conflict(f"{target.instance_id} no longer runs member {member.member_id}")
            return _digest(session, revision, until)

        with _translated(target):
            return self._with(spec, target, until, ask)

    def apply(self, spec: EtcdConfig, step: steps.EtcdStep) -> None:
        call, fields = _call_for(step)

        def change(session: Session) -> None:
            _require_cluster(session, step.via, step.cluster_id)
            seconds = _DEFRAGMENT_SECONDS if call is wire.DEFRAGMENT else _STEP_SECONDS
            session.call(call, time.monotonic() + seconds, **fields)

        with _translated(step.via):
            self._with(spec, step.via, time.monotonic() + _STEP_SECONDS, change)

    def stream(
        self, spec: EtcdConfig, target: Target, cluster_id: EtcdId, timeout: float
    ) -> Generator[bytes, None, None]:
        """The member's database and then its SHA-256, in pieces, as etcd sends them."""
        until = time.monotonic() + timeout
        soon = min(until, time.monotonic() + _STEP_SECONDS)
        with _translated(target), self._dialer.session(spec, target, soon) as session:
            _require_cluster(session, target, cluster_id)
            # etcd streams without quorum too. The read also logs in, which a stream cannot.
            _read(session, soon)
            for message in session.stream(wire.SNAPSHOT, until):
                yield message.blob

    def _with(
        self, spec: EtcdConfig, target: Target, until: float, work: Callable[[Session], T]
    ) -> T:
        """Do `work`, and once more if its login fails and the secret has been rotated."""
        used = None
        try:
            with self._dialer.session(spec, target, until) as session:
                used = session.secret
                return work(session)
        except Failure as failure:
            if not (used and failure.kind == "auth" and self._dialer.rotated(spec, used, until)):
                raise
        with self._dialer.session(spec, target, until) as session:
            return work(session)


def _read(session: Session, until: float) -> int:
    """The revision, by a linearizable read: the one proof of quorum that 3.4 has too."""
    while True:
        try:
            reply = session.call(wire.RANGE, until, key=b"requorum", count_only=True)
            return int(reply.header.revision)
        except Failure as failure:
            if failure.said != "leader changed":
                raise


def _bring_into_memory(session: Session, until: float) -> None:
    """`HashKV` stalls the member for about as long as one read of its database takes.

    `Hash` makes that read without the lock. Its result differs between members, and is not used.
    """
    while True:
        began = time.monotonic()
        session.call(wire.HASH, until)
        if time.monotonic() - began < min(left(until), _LONGEST_STALL):
            return


def _digest(session: Session, revision: int, until: float) -> Digest:
    # After this read, a member that merely lags has caught up.
    if _read(session, until) < revision:
        return Digest(hash=None)
    # It refuses a compacted revision, which then costs no read of the database.
    session.call(wire.RANGE, until, key=b"requorum", revision=revision, serializable=True)
    _bring_into_memory(session, until)
    current = _read(session, until)
    # Asked by number for the revision of its last compaction, etcd refuses or gives a cached hash.
    reply = session.call(wire.HASH_KV, until) if current == revision else None
    if reply is None or reply.header.revision != revision:
        reply = session.call(wire.HASH_KV, until, revision=revision)
    return Digest(hash=reply.hash, compacted=max(reply.compact_revision, 0))


def _answer(session: Session, until: float) -> Answer:
    status = session.status
    revision, members = status.header.revision, None
    if status.leader and not status.is_learner:
        try:
            revision = _read(session, until)
            members = tuple(map(_member, session.call(wire.MEMBER_LIST, until).members))
            if status.leader == status.header.member_id and any(m.is_learner for m in members):
                # From 3.6, a learner that has got a snapshot starts only after one more entry.
                # Listing the alarms makes one, and changes no data.
                session.call(wire.ALARM, until, action="GET")
        except Failure as failure:
            if failure.kind == "auth":
                raise
    # Alarms come from the status: asking for them is a proposal, which needs quorum and a write.
    alarms = filter(None, map(_ALARM.search, status.errors))
    return Answer(
        cluster_id=f"{status.header.cluster_id:x}",
        member_id=f"{status.header.member_id:x}",
        version=status.version,
        is_learner=status.is_learner,
        leader_id=f"{status.leader:x}" if status.leader else None,
        raft_term=status.raft_term,
        raft_index=status.raft_index,
        applied_index=status.applied_index,
        revision=revision,
        db_size=status.db_size,
        db_size_in_use=status.db_size_in_use,
        alarms=tuple(Alarm(member_id=f"{int(found[1] or 0):x}", kind=found[2]) for found in alarms),
        members=members,
    )


def _member(listed: Any) -> Member:
    return Member(
        id=f"{listed.id:x}",
        name=listed.name,
        peer_urls=tuple(listed.peer_urls),
        is_learner=listed.is_learner,
    )


def _require_cluster(session: Session, target: Target, cluster_id: EtcdId) -> None:
    if (found := f"{session.status.header.cluster_id:x}") != cluster_id:
        raise Conflict(f"{target.instance_id} belongs to etcd cluster {found}, not {cluster_id}")


def _call_for(step: steps.EtcdStep) -> tuple[wire.Call, dict[str, Any]]:
    match step:
        case steps.RemoveMember():
            return wire.MEMBER_REMOVE, {"ID": int(step.member_id, 16)}
        case steps.AddLearner():
            return wire.MEMBER_ADD, {"peer_urls": [step.peer_url], "is_learner": True}
        case steps.PromoteLearner():
            return wire.MEMBER_PROMOTE, {"id": int(step.member_id, 16)}
        case steps.UpdatePeerUrl():
            return wire.MEMBER_UPDATE, {"ID": int(step.member_id, 16), "peerURLs": [step.peer_url]}
        case steps.MoveLeader():
            return wire.MOVE_LEADER, {"targetID": int(step.to, 16)}
        case steps.Defragment():
            return wire.DEFRAGMENT, {}
        case steps.DisarmAlarm():
            member = int(step.member_id, 16)
            return wire.ALARM, {"action": "DEACTIVATE", "memberID": member, "alarm": step.kind}
    raise TypeError(f"{type(step).__name__} is not a call to etcd")


@contextmanager
def _translated(target: Target) -> Iterator[None]:
    try:
        yield
    except Failure as failure:
        text = f"etcd on {target.instance_id}: {failure}"
        if failure.said in _OVERTAKEN:
            raise Conflict(text) from None
        lasting = failure.lasting or failure.said == "given member URLs are invalid"
        raise (Refused if lasting else Unavailable)(text) from None
