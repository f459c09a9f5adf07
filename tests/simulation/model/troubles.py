"""What is really wrong, looked at every two seconds, and when each thing may and must page."""

import re
from dataclasses import dataclass
from math import inf

from requorum.model.base import Unknown
from requorum.model.errors import Refused
from tests.simulation.model.kops import slot_of
from tests.simulation.model.stage import SWEEP_INTERVAL
from tests.simulation.model.stale_volumes import is_live

LOOK = 2.0
# By how much the functions' idea of when something began or ended may differ from this one.
SLACK = 2 * LOOK + 1
# One sweep to see it begin, and one to see that it has lasted.
NOTICE = 2 * SWEEP_INTERVAL + 4 * SLACK
FAILED_READ = re.compile(r"fault: (fail|hang) at (?!agent\.|notifications\.)")


@dataclass
class Spell:
    """An unbroken stretch in which something was wrong."""

    # Spells with one `what` that follow each other closely are one cause.
    what: str
    began: float
    ended: float
    # After how long it may page, and after how long it must have.
    may: float
    must: float
    # Only a person can end it, so it is a hazard of its own. The others are symptoms.
    hazard: bool
    # For how long the functions have been able to tell of it, without a break.
    audible: float = 0
    overdue: bool = False


class Troubles:
    def __init__(self, world):
        self.world = world
        self.spells, self._open = [], {}
        self._gone_at, self._paused_at, self._served = {}, None, set()
        self._lost_writes, self._notes = self._forgiven(), len(world.notes)
        self._restores = sum(each.restores for each in world.promises.lineages.values())
        self._was_recovering = self._has_lost_the_ledger = False
        self._failed_at = self._off_until = -inf
        # The codes of holds that a test has waited for, having caused them by hand.
        self.awaited = []
        self._keep_looking()

    def expect(self, what):
        """Something has been done that the model keeps no account of, and that may page once."""
        now = self.world.clock.now
        self.spells.append(Spell(what, now, inf, 0, inf, hazard=True))

    def _keep_looking(self):
        self.world.clock.after(LOOK, self._keep_looking)
        self.look()

    def look(self):
        world, now = self.world, self.world.clock.now
        for instance_id in filter(world.ec2.is_gone, world.machines):
            self._gone_at.setdefault(instance_id, now)
        self._paused_at = self._paused_at if world.table.stored.pause else None
        for at, text in world.notes[self._notes :]:
            self._paused_at = self._paused_at or (at if text == "pause" else None)
            self._has_lost_the_ledger |= text == "the ledger is deleted"
            if text.startswith("a person ") and "restore" in text:
                self.expect("a cluster that was restored by hand waits to be taken up")
            self._failed_at = at if FAILED_READ.match(text) else self._failed_at
        self._notes = len(world.notes)
        wrong = {(what, kind): rest for what, kind, *rest in (*self._symptoms(), *self._hazards())}
        self._open = {key: spell for key, spell in self._open.items() if key in wrong}
        audible = bool(wrong) and self._is_audible()
        for key, (may, must) in wrong.items():
            if key not in self._open:
                self._open[key] = Spell(key[0], now, now, may, must, hazard=key[1] == "hazard")
                self.spells.append(self._open[key])
            spell = self._open[key]
            spell.may = min(spell.may, may)
            spell.ended, spell.audible = now, spell.audible + LOOK if audible else 0
            spell.overdue |= spell.audible > must + NOTICE

    def _is_audible(self):
        world = self.world
        deaf = ("", "change", "notifications.", "store.", "clusters.")
        return world.sweeps and not any(
            fault.struck < fault.times and (fault.call in deaf or fault.call.startswith(deaf[2:]))
            for fault in world.faults
        )

    def _symptoms(self):
        """What time may mend: its name, its kind, and when it may and must page."""
        world, timers = self.world, self.world.file.timers
        soon, late = timers.alert_after, timers.start_wait
        unwell = {
            slot: state
            for slot in world.layout.slots
            if (state := max(self._state(slot, etcd) for etcd in world.rafts))
        }
        failing = world.clock.now - self._failed_at < SWEEP_INTERVAL + SLACK
        if failing or world.ec2.dark_zones or world.ec2.omitted or world.dns.outage:
            yield "a read", "failing", soon, inf
        if self._is_known_to_be_off() and self._capacity() < len(world.layout.slots):
            self._off_until = world.clock.now + late
            return
        if not unwell:
            self._off_until = -inf
        if world.clock.now < self._off_until:
            # It is being switched on, and what does not come back counts from then.
            yield from ((f"member {slot}", "short", late, inf) for slot in unwell)
            return
        for slot, state in unwell.items():
            # A repair has its own deadlines, which each new replacement starts afresh.
            patience = late * (timers.retry_budget + 1) + timers.volume_wait
            yield f"member {slot}", "short", min(late, 3 * timers.attach_wait), patience
            if world.table.stored.pause or world.file.dry_run:
                yield f"member {slot}", "unrepaired", soon, soon + late
            if state == "silent":
                wait = inf if len(unwell) == 1 and self._can_be_fenced(slot) else soon
                yield f"member {slot}", "silent", wait, wait + late
            elif self._has_vanished(slot):
                # Nobody can tell this from silence until `forget_after` has passed.
                yield f"member {slot}", "vanished", soon, inf
            elif self._is_on_a_stopped_instance(slot):
                # Its successor has its volume and is not gone, so it is as silent as any other.
                yield f"member {slot}", "stopped", soon, inf
        for etcd, raft in world.rafts.items():
            # Under kubeadm one that joined and died unseen belongs to no slot.
            leader = world.config.mode == "remove-only" and world.serving(etcd)
            for member_id in leader.log.members if leader else ():
                if raft.process_of(member_id) is None:
                    yield f"member {member_id}", "listed", 2 * SLACK, inf
        quorate = all(self._has_quorum_in_sight(etcd) for etcd in world.rafts)
        if not quorate:
            yield "quorum", "lost", soon, soon + late + timers.volume_wait
            # Without quorum no member serves, and a page names only those that give no answer.
            mute = (s for s in unwell if not all(self._answers(s, etcd) for etcd in world.rafts))
            yield from ((f"an answer from {slot}", "missing", soon, inf) for slot in mute)
        if quorate and world.file.kubernetes and world.kubernetes.is_down:
            yield "the API", "down", soon, soon

    def _answers(self, slot, etcd):
        process = self.world.process(slot, etcd)
        return process and process.ready and process.place not in self.world.network.hidden

    def _is_known_to_be_off(self):
        """The ledger alone says so. Once that is lost, the groups are simply set to 0."""
        ledger = self.world.table.stored.ledger_or_empty
        forgotten = self._has_lost_the_ledger and not (ledger.off or ledger.on)
        return self.world.promises.may_switch_off and not forgotten

    def _capacity(self):
        return sum(group.desired for group in self.world.scaling.groups.values())

    def _state(self, slot, etcd):
        """Empty if it is well, `silent` while its own instance exists, and else `missing`."""
        world, lineage = self.world, self.world.promises.lineages[etcd]
        if (process := world.process(slot, etcd)) and process.log.cluster_id == lineage.cluster_id:
            serves = process.serves and not process.is_hashing(world.clock.now)
            if process.is_voter and (not serves or process.place in world.network.hidden):
                return "silent"
            return "" if process.is_voter else "missing"
        return "missing" if all(map(world.ec2.is_gone, self._hosts(slot, etcd))) else "silent"

    def _hosts(self, slot, etcd):
        """Where the slot's voter last ran."""
        lineage, url = self.world.promises.lineages[etcd], self.world.layout.peer_url(slot, etcd)
        for member_id in lineage.voters:
            log = lineage.logs.get(member_id)
            if (member := log and log.members.get(member_id)) and member.peer_urls[0] == url:
                yield lineage.hosts[member_id]

    def _has_vanished(self, slot):
        """EC2 has stopped listing its instance, perhaps before anybody saw that end."""
        hosts = [host for etcd in self.world.rafts for host in self._hosts(slot, etcd)]
        # A successor that was told to resume may have run it, for all that anyone knows.
        for host, box in self.world.table.boxes.items():
            duties = box.assignment.duties.values() if box.assignment else ()
            hosts += [host for duty in duties if (duty.slot, duty.action) == (slot, "resume")]
        return any(host not in self.world.ec2.instances for host in hosts)

    def _is_on_a_stopped_instance(self, slot):
        world = self.world
        urls = {world.layout.peer_url(slot, etcd) for etcd in world.rafts}
        stopped = [each.id for each in world.ec2.instances.values() if each.state == "stopped"]
        # One whose root disk takes no writes cannot start a member either.
        stopped += [host for host, each in world.machines.items() if getattr(each, "root", None)]
        disks = (world.ec2.disks[v.id] for each in stopped for v in world.ec2.attached_to(each))
        members = (disk.log.members.get(disk.log.member_id) for disk in disks if disk.log)
        return any(member and member.peer_urls[0] in urls for member in members)

    def _can_be_fenced(self, slot):
        world = self.world
        process = world.process(slot, next(iter(world.rafts)))
        if world.file.fence_after is None or world.file.dry_run or world.table.stored.pause:
            return False
        cut_off = process and not process.serves and process.place in world.network.hidden
        return cut_off and len(world.layout.slots) >= 3 and not world.ec2.dark_zones

    def _has_quorum_in_sight(self, etcd):
        world = self.world
        return world.serving(etcd) and any(
            each.serves and each.place not in world.network.hidden
            for each in world.rafts[etcd].processes.values()
        )

    def _hazards(self):
        """What only a person can end. It may page at once."""
        world, stored = self.world, self.world.table.stored
        soon = world.file.timers.alert_after
        certain = {
            "the ledger is unreadable": isinstance(stored.ledger, Unknown),
            "etcd refuses the credentials": world.etcd.refusal,
        }
        possible = {
            "the ledger is lost": stored.ledger is None,
            "the cluster file is wrong": world.mistake,
            "the CA is wrong": world.pki.problem,
            "a call is refused": any(isinstance(each.error, Refused) for each in world.faults),
            "a Node blocks a name": self._is_a_node_in_the_way(),
            "the groups are set to 0": not (self._capacity() or self._is_known_to_be_off()),
            **{f"{name} is blocked": True for name in world.dns.blocked},
            **dict.fromkeys(self._wrong_volumes(), True),
            **dict.fromkeys(self._full_disks(), True),
            "a launch is up to a person": world.config.has_plain_masters
            and len(world.layout.masters) < len(getattr(world.ledger, "slots", ())),
            **{f"{each} is a person's to end": True for each in self._taken_out()},
        }
        for etcd, raft in world.rafts.items():
            possible |= {f"{etcd} has a {alarm.kind} alarm": True for alarm in raft.alarms}
            lineage = world.promises.lineages[etcd]
            for member_id in lineage.voters if self._has_lost_the_ledger else ():
                host = lineage.hosts.get(member_id)
                possible[f"{member_id} cannot be traced"] = host and world.ec2.is_gone(host)
            # A joiner may copy a flaw. Each copy takes margin, and two can leave no majority.
            flawed = [each.log.member_id for each in raft.processes.values() if each.log.flaw]
            possible |= {f"member {member_id} of {etcd} is flawed": True for member_id in flawed}
            possible[f"{etcd} has several flawed members"] = len(flawed) > 1
            if not world.serving(etcd):
                possible[f"{etcd} has lost its majority"] = self._has_lost_majority(etcd)
                apart = world.promises.has_moved_apart(etcd) and len(raft.processes) > 1
                possible[f"the members of {etcd} cannot meet"] = apart
            strays = (each.log.cluster_id != lineage.cluster_id for each in raft.processes.values())
            possible[f"a stranger runs beside {etcd}"] = any(strays)
        restores = sum(each.restores for each in world.promises.lineages.values())
        recent = (each for each in world.requests if world.clock.now - each.at <= 2 * LOOK)
        asked = any(each.action == "recover" for each in (*stored.requests, *recent))
        # A recovery can begin and end between two looks.
        if world.promises.recovering or restores != self._restores or asked:
            possible[f"a recovery follows {self._restores} restores"] = True
        # Each says what it may lose once its own source is checked, so they need not share a page.
        possible["a second etcd cluster is being recovered"] = len(world.promises.recovering) > 1
        if world.promises.recovering:
            yield "a recovery stalls", "hazard", soon, inf
        if self._was_recovering and world.clock.now - world.promises.last_blow <= LOOK:
            # It may have to take another source, or to be given up.
            self.expect("a recovery is struck")
        self._restores, self._was_recovering = restores, asked or bool(world.promises.recovering)
        listed = (
            each for group in world.scaling.groups.values() for each in group.instances.values()
        )
        if any(each.lifecycle == "Terminating:Wait" for each in listed):
            # Beside a member that has long been silent there is nothing to wait for.
            began = (each.began for each in self._open.values() if not each.hazard)
            lasting = any(world.clock.now - at >= soon - SLACK for at in began)
            yield "a hook is held", "hazard", 0 if lasting else soon, inf
            yield "a hook runs out", "hazard", world.file.timers.hook_hold, inf
        yield from ((what, "hazard", 0, soon) for what, so in certain.items() if so)
        yield from ((what, "hazard", 0, inf) for what, so in possible.items() if so)
        yield from self._losses_in_a_pause()

    def _taken_out(self):
        world = self.world
        known = getattr(world.ledger, "instances", {}) if world.config.has_plain_masters else {}
        return [key for key, each in known.items() if each.evicted and not world.ec2.is_gone(key)]

    def _full_disks(self):
        world = self.world
        for instance_id, machine in world.machines.items() if world.config.has_agent else ():
            if getattr(machine, "root", None) and not world.ec2.is_gone(instance_id):
                yield f"the root disk of {instance_id} is {machine.root}"
                if not getattr(machine, "is_built", True):
                    # As with the join material, a hold follows the warning once it stops a repair.
                    yield f"{instance_id} cannot be made a master"
            for etcd, mount in getattr(machine, "mounts", {}).items():
                disk = world.ec2.disks.get(mount.volume_id)
                free = disk and min(world.agents[instance_id].free, disk.capacity - disk.taken)
                if disk and free < 1 << 29:
                    yield f"{mount.volume_id} is full" if disk.is_full else f"{etcd} is low on room"

    def _wrong_volumes(self):
        """Under kops, only a person gives a slot a volume, or takes a stale one off it."""
        world = self.world
        if world.config.mode != "volume-guard":
            return
        existing = [disk.log for disk in world.ec2.disks.values()]
        for etcd, raft in world.rafts.items():
            lineage = world.promises.lineages[etcd]
            for member_id in lineage.voters:
                if (log := lineage.logs.get(member_id)) and log not in existing:
                    yield f"the volume of {member_id} is gone"
            if any(each.log.is_copy for each in raft.processes.values()):
                yield f"a member of {etcd} runs on a copy"
            # The ledger alone says which tags to put back, and on which volume.
            for volume in world.ec2.volumes.values() if self._has_lost_the_ledger else ():
                if is_live(world, etcd, volume.id) and not slot_of(volume, etcd):
                    yield f"the live {volume.id} has lost its tags"

    def _has_lost_majority(self, etcd):
        promises = self.world.promises
        if promises.has_excuse_for_recovery or promises.is_short_of_data(etcd):
            return True
        lineage = promises.lineages[etcd]
        gone = sum(self.world.ec2.is_gone(lineage.hosts[each]) for each in lineage.voters)
        return self.world.config.mode == "remove-only" and 2 * gone >= len(lineage.voters)

    def _is_a_node_in_the_way(self):
        world = self.world
        names = {e.private_name for e in world.ec2.instances.values() if e.state == "running"}
        nodes = world.kubernetes.nodes.values()
        return any(each.name in names and world.ec2.is_gone(each.instance_id) for each in nodes)

    def _losses_in_a_pause(self):
        world = self.world
        if self._paused_at is None:
            self._served = {place for raft in world.rafts.values() for place in raft.processes}
            return
        for instance_id, gone_at in self._gone_at.items():
            # Of one that went just before the pause, the functions may not have heard yet.
            if gone_at > self._paused_at - NOTICE:
                known = instance_id in self._served and world.table.stored.ledger is not None
                must = world.file.timers.forget_after if known else inf
                yield f"{instance_id} is lost in a pause", "hazard", 0, must

    def _forgiven(self):
        return sum(each.forgiven for each in self.world.promises.lineages.values())
