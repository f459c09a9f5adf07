"""The agent's loop: read the assignment, do one round of each duty, report."""

import logging
import re
from dataclasses import dataclass
from functools import partial

from requorum.model import changes, compression, rehearsals, releases, renewal, trust
from requorum.model.base import Time
from requorum.model.errors import Refused, RequorumError
from requorum.model.mail import (
    MAX_REPORT_BYTES,
    STATIC_POD,
    Assignment,
    BackupReport,
    Duty,
    DutyReport,
    Kubeadm,
    Mailbox,
    Report,
    TrialReport,
)
from requorum.model.news import news_in
from requorum_agent.duty import Round
from requorum_agent.host import Mount
from requorum_agent.ports import ANY_ETCD, Credentials, Master, Memory, Ports
from requorum_agent.trial import TrialRun

FASTEST = 0.03
SLOWEST = 4.0
SLOWEST_WHILE_ATTENTIVE = 0.5
# A new instance's first assignment is on its way for about this long.
FRESH_FOR = 120
HEARTBEAT = 45
# How often the root disk is tried, and the file systems are fitted to their volumes.
TEND_EVERY = 5
MAX_DUTIES = 8
FEATURES = (
    "trial",
    "peer-ca",
    releases.FEATURE,
    compression.FEATURE,
    trust.FEATURE,
)
_KEEPS_EXITING = "etcd keeps exiting; its log on this host says why"
_FULL = "etcd keeps exiting, and its volume is full"
_UPGRADING = "kubeadm upgrade is running here, and nothing is stopped meanwhile"
_FAILURES = (RequorumError, OSError, ValueError)
# An etcd cluster's name becomes part of paths and unit names.
_NAME = re.compile(r"[a-z0-9][a-z0-9.-]{0,62}")

log = logging.getLogger("requorum-agent")


@dataclass
class _Tries:
    """What came of one duty so far, so that what keeps failing is tried less often."""

    duty: Duty
    count: int = 0
    next_at: Time = 0
    error: str | None = None

    def note(self, now: Time, longest: float) -> None:
        self.next_at = now + min(FASTEST * 2 ** min(self.count, 16), longest)
        self.count += 1


class Agent:
    def __init__(self, ports: Ports) -> None:
        self._ports = ports
        self._memory: Memory | None = None
        # `_memory` has more than the state file.
        self._unsaved = False
        self._mailbox = Mailbox()
        self._tries: dict[str, _Tries] = {}
        self._trials: dict[str, TrialRun] = {}
        self._sent_at: Time | None = None
        self._news: object = None
        self._born = self._changed = self._tend_at = ports.now()
        self._not_grown: dict[str, str] = {}
        # Those that held their members' data in this round.
        self._mounts: dict[str, Mount] = {}
        self._busy = False
        self._complaints: dict[str, str] = {}

    def tick(self) -> float:
        """Do one round, without sleeping. Returns the seconds until the next is due."""
        try:
            self._fetch()
            self._complain("mail", None)
        except _FAILURES as error:
            # The last assignment stays in force: a stale one is harmless.
            self._complain("mail", str(error))
        self._remember()
        self._tend()
        try:
            self._send(self._work())
            self._complain("report", None)
        except _FAILURES as error:
            self._complain("report", str(error))
        return self._pause()

    def _fetch(self) -> None:
        mailbox = self._ports.mail.read()
        memory = self._recall()
        if assignment := mailbox.assignment:
            if assignment.instance_id != memory.instance_id:
                raise Refused(f"the assignment is for {assignment.instance_id}")
            if assignment.generation < memory.generation:
                mailbox = mailbox.but(assignment=self._mailbox.assignment)
            elif assignment.generation > memory.generation:
                self._memory, self._unsaved = memory.but(generation=assignment.generation), True
        if mailbox != self._mailbox:
            self._mailbox, self._changed = mailbox, self._ports.now()

    def _remember(self) -> None:
        """A failure is tried again, and holds up no duty: a `stop` has to be obeyed regardless."""
        try:
            if self._unsaved:
                self._ports.state_file.save(self._recall())
            self._unsaved = False
            self._complain("memory", None)
        except _FAILURES as error:
            self._complain("memory", f"cannot save the agent's memory on the root disk: {error}")

    def _tend(self) -> None:
        if (now := self._ports.now()) < self._tend_at:
            return
        self._tend_at = now + TEND_EVERY
        self._complain("root", self._ports.check_root())
        self._not_grown = self._ports.grow()
        self._complain("growth", "; ".join(self._not_grown.values()) or None)
        # An error of some minutes makes AWS refuse every call, and then only this log can tell.
        wrong = "this host's clock differs from AWS's; mend its time service"
        self._complain("clock", wrong if self._ports.clock_error() else None)

    def _time(self) -> Time:
        """As the functions and the certificates have it. It may jump, so it measures nothing."""
        return self._ports.now() + self._ports.correction()

    def _recall(self) -> Memory:
        if self._memory is None:
            memory, instance_id = self._ports.state_file.load(), self._ports.host.instance_id
            # An image made from a master carries that master's memory.
            mine = memory.instance_id == instance_id
            self._memory = memory if mine else Memory(instance_id=instance_id)
        return self._memory

    def _work(self) -> Report | None:
        assignment = self._mailbox.assignment
        self._busy = False
        if assignment is None and "mail" in self._complaints:
            # A report with no duties would say that there are none, which is not known.
            return None
        assigned, self._mounts = _duties(assignment), {}
        if port := self._ports.rehearsals:
            port.give_way(assigned)
        duties = {
            etcd: self._perform_as_master(etcd, duty, duty.kubeadm, self._ports.master())
            if duty.kubeadm and self._ports.master
            else self._perform(self._ports, etcd, duty)
            for etcd, duty in assigned.items()
        }
        orders = self._mailbox.rehearsals
        rehearsing = port.tend(orders, assigned, self._mounts, self._time()) if port else {}
        release = self._ports.release()
        return Report(
            instance_id=self._ports.host.instance_id,
            at=self._time(),
            generation=assignment.generation if assignment else self._recall().generation,
            etcd_version=release.version if release else None,
            can_bump_revision=bool(release and release.can_bump_revision),
            features=self._features(),
            duties=duties,
            root_problem=self._complaints.get("root"),
            clock_error=round(self._ports.clock_error()),
            rehearsing=rehearsing,
        )

    def _features(self) -> tuple[str, ...]:
        optional = {
            STATIC_POD: self._ports.master,
            renewal.FEATURE: self._ports.master,
            changes.FEATURE: self._ports.backups,
            rehearsals.FEATURE: self._ports.rehearsals,
        }
        return (*FEATURES, *(name for name, port in optional.items() if port))

    def _perform_as_master(
        self, etcd: str, duty: Duty, order: Kubeadm, master: Master
    ) -> DutyReport:
        ports, upgrading = master.prepare(self._ports, duty, order), master.is_upgrading()
        if upgrading:
            # It moves the manifest, and to roll back it empties the data folder for a moment.
            service = ports.host.service(etcd)
            report = DutyReport(
                action=duty.action,
                slot=duty.slot,
                running=service.running,
                starts_on_boot=True,
                certificates_expire=self._credentials(ports, etcd, duty).expire,
                error=_UPGRADING if duty.action in ("stop", "release") else None,
                backup=self._back_up(etcd, duty, None),
            )
        else:
            report = self._perform(ports, etcd, duty)
        rest = master.finish(duty, order, running=report.running, upgrading=upgrading)
        self._busy |= report.running and rest.awaits is not None
        self._complain("master", rest.detail or None)
        self._complain("join material", rest.mismatch or None)
        return report.but(master=rest)

    def _perform(self, ports: Ports, etcd: str, duty: Duty) -> DutyReport:
        now = self._ports.now()
        tries = self._tries.get(etcd)
        if tries is None or tries.duty != duty:
            tries = self._tries[etcd] = _Tries(duty)
        credentials = self._credentials(ports, etcd, duty)
        # If the host cannot say whether etcd runs, this raises: no report beats a guess.
        work = Round(ports, self._recall(), etcd, duty)
        resting = now < tries.next_at
        if ports.backups:
            ports.backups.give_way(etcd, duty)
        try:
            work.act(may_start=credentials.ready and not resting)
        except _FAILURES as error:
            tries.error = str(error) or type(error).__name__
            if not resting:
                tries.note(now, 300 if duty.action == "restore" else 1)
        else:
            if work.started:
                gave_up = tries.count > 1 and tries.error in (None, _KEEPS_EXITING)
                tries.error = _KEEPS_EXITING if gave_up else None
                tries.note(now, 5)
            elif not resting and not (work.busy and duty.action == "restore"):
                tries.error = None
                if now > tries.next_at + 60:
                    tries.count = 0
        finally:
            self._memory = work.memory
            self._unsaved |= work.unsaved
        trial = self._try_restore(etcd, duty, work)
        self._busy |= work.busy
        room = work.room()
        if room and (why := self._not_grown.get(etcd) or self._not_grown.get(ANY_ETCD)):
            room = room.but(not_grown=why[:1024])
        is_full = tries.error == _KEEPS_EXITING and room is not None and room.is_full
        problem = (_FULL if is_full else tries.error) or credentials.problem
        problem = problem or self._root_problem(duty, work)
        # After a restart, a generation that was not saved would keep out no older assignment.
        unsure = duty.action == "stop" and (self._unsaved or not work.stopped)
        self._complain(etcd, problem)
        if mount := work.members_mount():
            self._mounts[etcd] = mount
        unknown = work.data.detail if work.data and work.data.is_unknown else None
        return DutyReport(
            action=duty.action,
            slot=duty.slot,
            volume_id=work.volume_id,
            data=None if unknown else work.data,
            unknown_data=unknown,
            running=work.service.running or work.stranger,
            starts_on_boot=work.service.starts_on_boot,
            token=None if unsure else duty.token,
            requests=credentials.requests,
            certificates_expire=credentials.expire,
            error=problem[:1024] if problem else None,
            room=room,
            trial=trial,
            backup=self._back_up(etcd, duty, work.members_mount()),
            renewed=credentials.renewed,
            has_issuers=credentials.has_issuers,
        )

    def _back_up(self, etcd: str, duty: Duty, mount: Mount | None) -> BackupReport | None:
        assignment, backups = self._mailbox.assignment, self._ports.backups
        if assignment is None or backups is None:
            return None
        report = backups.tend(assignment.cluster, etcd, duty, mount)
        self._complain(f"{etcd} backup", report.problem if report else None)
        return report

    def _root_problem(self, duty: Duty, work: Round) -> str | None:
        """Only where it is no false blame: an error takes back a `release`, and fails a start."""
        if duty.action in ("stop", "release"):
            return self._complaints.get("memory")
        serves = duty.action == "resume" and work.service.running
        return (self._complaints.get("root") or self._complaints.get("memory")) if serves else None

    def _try_restore(self, etcd: str, duty: Duty, work: Round) -> TrialReport | None:
        if (trial := duty.trial) is None or duty.action not in ("inspect", "resume", "stop"):
            return None
        run = self._trials.get(etcd)
        if run is None or run.trial != trial:
            run = self._trials[etcd] = TrialRun(trial)
        run.advance(self._ports.now(), partial(work.try_restore, trial))
        self._complain(f"{etcd} trial restore", run.report.cause or None)
        return run.report

    def _credentials(self, ports: Ports, etcd: str, duty: Duty) -> Credentials:
        if duty.action in ("stop", "release"):
            return Credentials(ready=False)
        try:
            return ports.keys.refresh(etcd, duty, self._mailbox.grants.get(etcd), self._time())
        except _FAILURES as error:
            return Credentials(ready=False, problem=f"cannot keep certificates: {error}")

    def _send(self, report: Report | None) -> None:
        if report is None:
            return
        news, now = news_in(report), self._ports.now()
        if news != self._news:
            self._news, self._sent_at, self._changed = news, None, now
            log.info("%s", _summary(report))
        if self._sent_at is None or not 0 <= now - self._sent_at < HEARTBEAT:
            self._ports.mail.send(_within_limit(report))
            self._sent_at = now

    def _pause(self) -> float:
        now, assignment = self._ports.now(), self._mailbox.assignment
        expecting = assignment.attentive if assignment else now - self._born < FRESH_FOR
        slowest = SLOWEST_WHILE_ATTENTIVE if expecting or self._busy else SLOWEST
        # Answers come soon after changes, so the wait stays a small part of the time since one.
        return min(max((now - self._changed) / 10, FASTEST), slowest)

    def _complain(self, topic: str, problem: str | None) -> None:
        if problem is None:
            self._complaints.pop(topic, None)
        elif self._complaints.get(topic) != problem:
            self._complaints[topic] = problem
            log.warning("%s: %s", topic, problem)


def _duties(assignment: Assignment | None) -> dict[str, Duty]:
    duties = assignment.duties if assignment else {}
    if len(duties) > MAX_DUTIES or not all(map(_NAME.fullmatch, duties)):
        raise Refused("the assignment names too many etcd clusters, or one with a bad name")
    return duties


def _within_limit(report: Report) -> Report:
    """Requests that do not fit go in a later report, once the others are answered."""
    for etcd, duty in reversed(report.duties.items()):
        if len(report.model_dump_json().encode()) <= MAX_REPORT_BYTES:
            break
        report = report.but(duties=report.duties | {etcd: duty.but(requests={})})
    return report


def _summary(report: Report) -> str:
    parts = [
        f"{etcd}: {duty.action}, etcd {'running' if duty.running else 'stopped'}, "
        + (f"{duty.volume_id} {duty.data.kind}" if duty.data else "no volume")
        + (", waiting for certificates" if duty.requests else "")
        for etcd, duty in report.duties.items()
    ]
    return f"generation {report.generation}: {'; '.join(parts) or 'no duties'}"
