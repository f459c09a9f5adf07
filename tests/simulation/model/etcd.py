"""The network between the instances, and the `Etcd` port over it."""

import zlib

from requorum.model import steps
from requorum.model.comparison import Digest
from requorum.model.errors import Conflict, Unavailable
from requorum.model.observation import Answer, NoAnswer

SILENT = NoAnswer(kind="timeout", detail="no answer")
CLOSED = NoAnswer(kind="refused", detail="connection refused")


class Network:
    def __init__(self, world):
        self.world = world
        # Instances reach each other only on the same side. Most are on side 0.
        self.sides = {}
        # Instances that the functions cannot reach.
        self.hidden = set()

    def connects(self, one, other):
        return not self.sides or self.sides.get(one, 0) == self.sides.get(other, 0)

    def resolves(self, url, instance_id):
        host = url[url.index("//") + 2 : url.rindex(":")]
        ip = self.world.machines[instance_id].ip
        return ip == host or ip in self.world.dns.resolved.get(host, ())

    def changed(self):
        self.world.changed()

    def dial(self, ip):
        """The instance that the functions find at this address now, and its etcd version."""
        for machine in self.world.machines.values():
            if machine.ip == ip and machine.is_on and machine.instance_id not in self.hidden:
                return machine.instance_id, machine.version
        return None, None


class EtcdPort:
    def __init__(self, network, rafts_by_port):
        self.network, self.rafts = network, rafts_by_port
        # What every probe gets instead of an answer, as with an expired client certificate.
        self.refusal = None
        # By a secret's name, what a probe with it gets.
        self.refusals = {}

    def _listener(self, place, port):
        for usual, raft in self.rafts.items():
            process = raft.processes.get(place)
            if process and (process.client_port or usual) == port:
                return process
        return None

    def _reach(self, spec, target):
        spec = target.dialled(spec)
        refusal = self.refusal or self.refusals.get(spec.secret)
        if refusal and refusal.kind == "secret":
            return refusal
        place, _ = self.network.dial(target.ip)
        if place is None:
            return SILENT
        if (process := self._listener(place, spec.client_port)) is None:
            return CLOSED
        if not process.peer_url.startswith(f"{spec.scheme}:"):
            kind = "error" if spec.tls == "none" else "tls"
            return NoAnswer(kind=kind, detail="the handshake failed")
        if refusal:
            return refusal
        if target.names and not any(f"//{name}:" in process.peer_url for name in target.names):
            return NoAnswer(kind="tls", detail="the certificate is for another name")
        return process if process.ready else SILENT

    def _require(self, spec, target):
        process = self._reach(spec, target)
        if isinstance(process, NoAnswer):
            raise Unavailable(process.detail)
        return process

    def probe(self, spec, target, timeout):
        process = self._reach(spec, target)
        if isinstance(process, NoAnswer):
            return process
        log, raft = process.log, process.raft
        is_hashing = raft.hashed and process.is_hashing(self.network.world.clock.now)
        return Answer(
            cluster_id=log.cluster_id,
            member_id=process.id,
            version=self.network.dial(target.ip)[1],
            is_learner=not process.is_voter,
            leader_id=process.leader and process.leader.id,
            raft_term=log.term,
            raft_index=log.first_index + log.commit,
            applied_index=log.first_index + log.commit,
            revision=log.revision,
            db_size=raft.db_size,
            db_size_in_use=raft.db_size - 4096,
            alarms=raft.alarms,
            members=tuple(log.members.values()) if process.serves and not is_hashing else None,
        )

    def links(self, spec, target, timeout):
        return frozenset(peer.id for peer in self._require(spec, target).links)

    def digest(self, wait, spec, target, member, revision, timeout):
        process = self._require(spec, target)
        if process.id != member.member_id:
            raise Conflict(f"{target.instance_id} runs another member")
        if not process.serves:
            raise Unavailable("etcdserver: no leader")
        log, raft, now = process.log, process.raft, self.network.world.clock.now
        if seconds := raft.hashing and raft.own_hashing.get(process.place, raft.hashing):
            # It serves nobody meanwhile, and goes on when its caller has given up.
            raft.hashed.append((process, now, now + seconds))
            wait(min(seconds, timeout))
            if timeout < seconds:
                raise Unavailable("no answer in time")
        if log.revision < revision:
            return Digest(hash=None)
        data = (log.flaw, log.writes[: revision - log.first_revision])
        return Digest(hash=zlib.crc32(repr(data).encode()))

    def apply(self, spec, step):
        via = self._require(spec, step.via)
        raft = via.raft
        if via.log.cluster_id != step.cluster_id:
            raise Conflict(f"{step.via.instance_id} belongs to another cluster")
        if not via.is_voter:
            raise Unavailable("etcdserver: rpc not supported for learner")
        match step:
            case steps.AddLearner():
                raft.add_learner(via, step.peer_url)
            case steps.RemoveMember():
                raft.remove(via, step.member_id)
            case steps.PromoteLearner():
                raft.promote(via, step.member_id)
            case steps.UpdatePeerUrl():
                raft.update(via, step.member_id, step.peer_url)
            case steps.MoveLeader():
                raft.move_leader(via, step.to)
            case steps.DisarmAlarm():
                cleared = (step.member_id, step.kind)
                raft.alarms = tuple(a for a in raft.alarms if (a.member_id, a.kind) != cleared)
