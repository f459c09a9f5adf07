"""etcd's replication and membership, with one log per member.

Messages take no time, but terms, votes, logs and commit points are real. So a member that comes
back with less than it acknowledged does lose writes here, as it does in etcd.
"""

import hashlib
from dataclasses import dataclass, replace
from typing import NamedTuple

from requorum.model.base import quorum
from requorum.model.errors import Conflict, Unavailable
from requorum.model.observation import Member

ELECTION_TIMEOUT = 1.0
HEALTH_INTERVAL = 5.0


def founder_id(peer_url, token):
    return f"{int(hashlib.sha1((peer_url + token).encode()).hexdigest()[:16], 16):x}"


def cluster_id_of(member_ids):
    packed = b"".join(sorted(int(each, 16).to_bytes(8) for each in member_ids))
    return f"{int(hashlib.sha1(packed).hexdigest()[:16], 16):x}"


class Entry(NamedTuple):
    term: int
    kind: str
    value: object = None


@dataclass(eq=False)
class Log:
    """A data directory."""

    cluster_id: str
    member_id: str
    members: dict
    entries: tuple = ()
    commit: int = 0
    term: int = 1
    removed: frozenset = frozenset()
    first_index: int = 0
    first_revision: int = 1
    damaged: bool = False
    is_copy: bool = False
    # A value in its database is not what was written. Equal flaws give equal hashes.
    flaw: str | None = None

    def copy(self):
        return replace(self, is_copy=True)

    @property
    def index(self):
        return self.first_index + len(self.entries)

    @property
    def position(self):
        return (self.entries[-1].term if self.entries else 0, self.index)

    @property
    def writes(self):
        return [entry.value for entry in self.entries if entry.kind == "put"]

    @property
    def revision(self):
        return self.first_revision + sum(e.kind == "put" for e in self.entries[: self.commit])

    @property
    def voters(self):
        return [each.id for each in self.members.values() if not each.is_learner]


def founded(names_and_urls, token, own_url, **more):
    members = [
        Member(id=founder_id(url, token), name=name, peer_urls=(url,))
        for name, url in names_and_urls
    ]
    by_id = {member.id: member for member in members}
    return Log(cluster_id_of(by_id), founder_id(own_url, token), by_id, **more)


def joined(peer, urls, own_url):
    """A blank member takes whichever ID its peer lists under its URL, started before or not."""
    by_url = {member.peer_urls[0]: member.id for member in peer.members.values()}
    return Log(peer.cluster_id, by_url[own_url], peer.members) if set(by_url) == set(urls) else None


class Process:
    def __init__(self, place, log, name, peer_url, caught_up_at):
        self.place, self.log, self.name, self.peer_url = place, log, name, peer_url
        self.id = log.member_id
        self.caught_up_at = caught_up_at
        # Since when each peer has been linked.
        self.links = {}
        self.leader = None
        # etcd answers no client until it has published itself through a quorum.
        self.ready = False
        self.matched = {}

    @property
    def reach(self):
        """The voters, by its own list, that it is in touch with."""
        voters = self.log.voters
        return [each for each in (self, *self.links) if each.id in voters]

    def finds(self, other):
        listed = self.log.members.get(other.id)
        return listed is None or other.peer_url in listed.peer_urls

    @property
    def commands_quorum(self):
        return self.leader is self and len(self.reach) >= quorum(len(self.log.voters))

    @property
    def has_quorum(self):
        return self.leader is not None and self.leader.commands_quorum

    @property
    def is_voter(self):
        member = self.log.members.get(self.id)
        return member is not None and not member.is_learner

    @property
    def serves(self):
        return self.ready and self.is_voter and self.has_quorum

    def is_hashing(self, now):
        return any(who is self and now < until for who, _, until in self.raft.hashed)


class Raft:
    """Every process that uses one pair of ports, whichever cluster it belongs to.

    `network` says who can reach and resolve whom, and `witness` is told what happens.
    """

    def __init__(self, name, clock, rng, network, witness):
        self.name, self.clock, self.rng = name, clock, rng
        self.network, self.witness = network, witness
        self.processes = {}
        self.alarms = ()
        self.db_size = 20480
        # How long a member takes to hash its data, and each one that has, from when until when.
        self.hashing, self.hashed = 0, []
        # By place, for those that take another time.
        self.own_hashing = {}
        # How long a blank member takes to receive the log.
        self.catch_up = 0.0
        self.elections = 0
        self._timer_set = False
        self._writes = 0
        # When each write was made, acknowledged or not.
        self.written_at = {}

    def start(self, place, log, name, peer_url, client_port=None):
        delay = 0 if log.entries else self.catch_up
        process = Process(place, log, name, peer_url, self.clock.now + delay)
        process.raft, process.client_port = self, client_port
        self.processes[place] = process
        if delay:
            self.clock.after(delay, self.settle)
        if log.voters == [process.id]:
            self._crown(process)
        self.settle()

    def stop(self, place, *, cleanly=False):
        if (process := self.processes.get(place)) is None:
            return
        heirs = [each for each in process.reach if each is not process]
        if cleanly and process.commands_quorum and heirs:
            self._crown(heirs[0])
        del self.processes[place]
        self.settle()

    def corrupt(self, place):
        """Change a value in the database of the member that runs there. etcd notices nothing."""
        self.processes[place].log.flaw = f"{place} at {self.clock.now}"

    def leader(self):
        return next((each for each in self.processes.values() if each.commands_quorum), None)

    def process_of(self, member_id):
        return next((each for each in self.processes.values() if each.id == member_id), None)

    def write(self):
        """A client's write, through any leader. True if it was acknowledged."""
        for process in list(self.processes.values()):
            if process.leader is process:
                self._writes += 1
                self.written_at[self._writes] = self.clock.now
                if self._propose(process, "put", self._writes):
                    self.witness.acknowledged(self, process, self._writes)
                    return True
        return False

    def settle(self):
        self._link()
        for process in list(self.processes.values()):
            if process.leader is process:
                self._replicate(process)
        for process in self.processes.values():
            leader = process.leader
            if leader not in (None, process) and (
                leader not in process.links or leader.leader is not leader
            ):
                process.leader = None
        if doomed := [each for each in self.processes.values() if self._is_banned(each)]:
            return self._exit(doomed[0], "the member has been permanently removed")
        if not self._timer_set and not all(p.has_quorum for p in self.processes.values()):
            self._timer_set = True
            self.clock.after(ELECTION_TIMEOUT, self._elect)
        self.network.changed()

    def _exit(self, process, why):
        if self.processes.pop(process.place, None):
            self.witness.exited(self, process, why)
        self.settle()

    def _is_banned(self, process):
        return any(process.id in each.log.removed for each in (process, *process.links))

    def _link(self):
        running, network = list(self.processes.values()), self.network
        for one in running:
            for other in list(one.links):
                if other not in running or not network.connects(one.place, other.place):
                    del one.links[other]
        for at, one in enumerate(running):
            for other in running[at + 1 :]:
                if (
                    other not in one.links
                    and one.log.cluster_id == other.log.cluster_id
                    and network.connects(one.place, other.place)
                    and network.resolves(one.peer_url, one.place)
                    and network.resolves(other.peer_url, other.place)
                    # One that has moved dials its peers, which answer on that stream.
                    and (one.finds(other) or other.finds(one))
                ):
                    one.links[other] = other.links[one] = self.clock.now

    def _elect(self):
        running = list(self.processes.values())
        changed = False
        for process in running:
            if process.leader is not None and not process.has_quorum:
                process.leader, changed = None, True
        self.rng.shuffle(running)
        for candidate in running:
            if candidate.leader is not None or not candidate.is_voter:
                continue
            position = candidate.log.position
            votes = [p for p in candidate.reach if p.leader is None and p.log.position <= position]
            if len(votes) >= quorum(len(candidate.log.voters)):
                self.elections += 1
                self._crown(candidate)
                changed = True
        self._timer_set = False
        if changed:
            self.settle()

    def _crown(self, process):
        log = process.log
        log.term = 1 + max(each.log.term for each in (process, *process.links))
        log.entries += (Entry(log.term, "noop"),)
        process.leader, process.matched = process, {}
        for peer in process.links:
            peer.leader = None
        self._replicate(process)

    def _replicate(self, leader):
        log = leader.log
        if any(peer.log.term > log.term for peer in leader.links):
            leader.leader = None
            return
        followers = []
        for peer in leader.links:
            if peer.id not in log.members or peer.caught_up_at > self.clock.now:
                continue
            if min(leader.matched.get(peer.id, 0), log.first_index + log.commit) > peer.log.index:
                if self.processes.pop(peer.place, None):
                    self.witness.exited(self, peer, "panic: tocommit is out of range")
                    self._link()
                return self._replicate(leader)
            followers.append(peer)
        voters = log.voters
        holding = sum(each.id in voters for each in (leader, *followers))
        if holding >= quorum(len(voters)):
            for each in (leader, *followers):
                if not each.ready and log.members[each.id].name != each.name:
                    log.entries += (Entry(log.term, "publish", (each.id, each.name)),)
                each.ready = True
            self._commit(leader)
        for peer in followers:
            peer.leader = leader
            leader.matched[peer.id] = log.index
            theirs = peer.log
            if not theirs.entries:
                # A blank member is sent the leader's database.
                theirs.flaw = log.flaw
            theirs.entries, theirs.commit, theirs.term = log.entries, log.commit, log.term
            theirs.members, theirs.removed = log.members, log.removed
            theirs.first_index, theirs.first_revision = log.first_index, log.first_revision

    def _commit(self, leader):
        log = leader.log
        pending, log.commit = log.entries[log.commit :], len(log.entries)
        for _, kind, value in pending:
            if kind == "noop":
                self.witness.elected(self, leader)
            elif kind != "put":
                members = dict(log.members)
                if kind == "add":
                    members[value.id] = value
                elif kind == "publish" and value[0] in members:
                    members[value[0]] = members[value[0]].but(name=value[1])
                elif kind == "update" and value[0] in members:
                    members[value[0]] = members[value[0]].but(
                        peer_urls=(value[1],), is_learner=False
                    )
                elif kind == "promote" and value in members:
                    members[value] = members[value].but(is_learner=False)
                elif kind == "remove" and members.pop(value, None):
                    log.removed |= {value}
                log.members = members
                self.witness.reconfigured(self, leader, kind, value)

    def _propose(self, leader, kind, value):
        leader.log.entries += (Entry(leader.log.term, kind, value),)
        self._replicate(leader)
        return leader.log.commit == len(leader.log.entries)

    def _reconfigure(self, via, kind, value):
        leader = via.leader
        if leader is None:
            raise Unavailable("etcdserver: request timed out")
        pending = leader.log.entries[leader.log.commit :]
        if any(entry.kind in ("add", "promote", "remove", "update") for entry in pending):
            raise Unavailable("etcdserver: request timed out")
        committed = self._propose(leader, kind, value)
        self.settle()
        if not committed:
            raise Unavailable("etcdserver: request timed out")

    def _connected(self, via):
        since = self.clock.now - HEALTH_INTERVAL
        return sum(each is via or via.links[each] < since for each in via.reach)

    def add_learner(self, via, peer_url):
        members = via.log.members.values()
        if self._connected(via) < len(via.log.voters):
            raise Unavailable("etcdserver: unhealthy cluster")
        if via.has_quorum and any(peer_url in each.peer_urls for each in members):
            raise Conflict("etcdserver: Peer URLs already exists")
        if via.has_quorum and any(each.is_learner for each in members):
            raise Conflict("etcdserver: too many learner members in cluster")
        member_id = founder_id(peer_url, f"{self.clock.now}")
        self._reconfigure(via, "add", Member(id=member_id, peer_urls=(peer_url,), is_learner=True))

    def remove(self, via, member_id):
        member = via.log.members.get(member_id)
        if member is None:
            raise Conflict("etcdserver: member not found")
        if not member.is_learner:
            others = [via.log.members[each] for each in via.log.voters if each != member_id]
            if sum(bool(each.name) for each in others) < quorum(len(others)):
                raise Unavailable("etcdserver: not enough started members")
            active = any(each.id == member_id for each in (via, *via.links))
            if active and self._connected(via) - 1 < quorum(len(others)):
                raise Unavailable("etcdserver: unhealthy cluster")
        self._reconfigure(via, "remove", member_id)

    def update(self, via, member_id, peer_url):
        """As before 3.5.31, it makes a learner vote."""
        if member_id not in via.log.members:
            raise Conflict("etcdserver: member not found")
        if any(peer_url in each.peer_urls for each in via.log.members.values()):
            raise Conflict("etcdserver: Peer URLs already exists")
        self._reconfigure(via, "update", (member_id, peer_url))

    def promote(self, via, member_id):
        if (leader := via.leader) is None:
            raise Unavailable("etcdserver: no leader")
        member = leader.log.members.get(member_id)
        if member is None:
            raise Conflict("etcdserver: member not found")
        if not member.is_learner:
            raise Conflict("etcdserver: can only promote a learner member")
        # Only the last match counts, so a learner that has since died passes.
        if leader.matched.get(member_id, 0) < 0.9 * leader.log.index:
            raise Unavailable("etcdserver: can only promote a learner in sync with leader")
        self._reconfigure(via, "promote", member_id)

    def move_leader(self, via, member_id):
        if via.leader is not via:
            raise Conflict("etcdserver: not leader")
        if member_id not in via.log.voters:
            raise Conflict("etcdserver: bad leader transferee")
        heir = next((each for each in via.reach if each.id == member_id), None)
        if heir is None or not via.commands_quorum:
            raise Unavailable("etcdserver: request timed out")
        if heir is not via:
            self._crown(heir)
            self.settle()
