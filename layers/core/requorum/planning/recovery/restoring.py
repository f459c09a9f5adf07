"""A recovery under way: check the source, stop every member, make the copy, found the cluster."""

from requorum.model.founding import REVISION_LEAP
from requorum.model.holds import HoldCode
from requorum.model.intents import Agreed, Attempt, Founding, Recovery
from requorum.model.snapshots import Candidate
from requorum.planning.draft import Draft
from requorum.planning.guards import Doubt, agreement, quorum, setting_aside, stopping
from requorum.planning.guards.aborting import UNATTENDED
from requorum.planning.guards.agreement import is_beyond_resuming, is_within, position, why_blind
from requorum.planning.guards.compressing import why_unreadable
from requorum.planning.guards.setting_aside import Replaced
from requorum.planning.guards.stopping import MayStop, MayStopOne
from requorum.planning.recovery import attempts, sources, undoing, unpacking
from requorum.planning.recovery.founding import found
from requorum.planning.recovery.proposal import gap_after, may_lose
from requorum.planning.recovery.sources import Stock


class Restoring:
    """One pass over one etcd cluster's recovery. Each method ends in a change, a wait or a hold."""

    def __init__(self, draft: Draft, etcd: str) -> None:
        self.draft, self.etcd = draft, etcd

    @property
    def recovery(self) -> Recovery:
        recovery = self.draft.record(self.etcd).recovery
        assert recovery
        return recovery

    @property
    def agreed(self) -> Agreed:
        return self.recovery.agreed or sources.implied(self.etcd, self.recovery)

    @property
    def _last_try(self) -> float:
        """An attempt has its agent read the volume again, so deadlines count from it."""
        recovery = self.recovery
        return max(recovery.since, recovery.attempt.since if recovery.attempt else 0)

    def _keep(self, recovery: Recovery) -> None:
        self.draft.set_record(self.etcd, recovery=recovery)

    def plan(self) -> None:
        draft, etcd = self.draft, self.etcd
        if self.recovery.ending:
            undoing.give_up(draft, etcd, self.recovery)
        elif self.recovery.checking and not self.agreed.named and draft.roster(etcd).has_quorum:
            self._give_up(f"{etcd} has quorum again")
        elif cause := why_blind(draft):
            draft.wait(f"the recovery of {etcd} cannot go on: {cause}", "fast")
        else:
            self._keep(attempts.review(draft, etcd, self.recovery))
            attempts.remember_damage(draft, etcd, self.recovery)
            undoing.seek_needed_volumes(draft, etcd)
            self._go_on()

    def _go_on(self) -> None:
        recovery = self.recovery
        if recovery.was_serving and not recovery.checking and (cause := self._failure_since_stop()):
            # Trying another host would keep a cluster down that can serve now.
            self._fail(cause)
        elif recovery.checking and recovery.volume_id and self._must_swap_volumes():
            self._try_on_one_slot(recovery.volume_id)
        elif not recovery.checking and (
            running := stopping.unconfirmed(self.draft, self.etcd, recovery)
        ):
            self._copy_ahead(running)
            self._await_word(running, "is not restored until it is confirmed stopped, or gone,")
        elif source := self._choose():
            self._restore_from(source)

    def _failure_since_stop(self) -> str | None:
        failures = self.recovery.failures if self.recovery.way_back else ()
        return failures[-1].cause if failures else None

    # Endings

    def _give_up(self, cause: str) -> None:
        undoing.give_up(self.draft, self.etcd, self.recovery.but(ending=cause))

    def _fail(self, cause: str) -> None:
        draft, recovery = self.draft, self.recovery
        # An unattended recovery that was given up would only begin again.
        if recovery.by != UNATTENDED and undoing.has_old_members(draft, self.etcd, recovery):
            self._give_up(cause)
        else:
            draft.hold(HoldCode.RESTORE_FAILED, self.etcd, cause, draft.command("recover"))

    def _await(self, text: str, since: float) -> None:
        draft = self.draft
        if not draft.passed(since, draft.timers.start_wait):
            draft.wait(text, "fast")
        elif self.recovery.way_back and (self.recovery.was_serving or self._is_blocking()):
            self._give_up(f"timers.start_wait has passed, and {text}")
        else:
            draft.wait(text, "slow")
            draft.hold(HoldCode.RESTORE_FAILED, self.etcd, text, draft.command("doctor"))

    def _is_blocking(self) -> bool:
        """No repair is made while a recovery stands."""
        return self.recovery.checking and stopping.may_be_serving(self.draft, self.etcd)

    # Stopping

    def _stop(self, proof: MayStop) -> None:
        if deaf := stopping.unheeding(self.draft, self.etcd):
            self._await_word(
                deaf, "is not stopped until an agent answers, or the instance is gone,"
            )
            return
        if why := quorum.why_no_rebuild(self.draft, self.etcd):
            self._await(f"{self.etcd} is not stopped while {why}", self._last_try)
            return
        # What failed on other hosts must not end a recovery that has since passed its check.
        failures = () if self.recovery.was_serving else self.recovery.failures
        self._keep(self.recovery.but(checking=False, since=self.draft.now, failures=failures))
        self.draft.fact(f"stop every member of {self.etcd}", proof.because)
        self.draft.wait(f"the members of {self.etcd} are being stopped", "fast")

    def _stop_one(self, proof: MayStopOne, volume_id: str) -> None:
        self._keep(
            self.recovery.but(
                attempt=attempts.new_attempt(self.draft, self.etcd, volume_id, proof.slot)
            )
        )
        self.draft.fact(f"stop {self.etcd} in slot {proof.slot} to try {volume_id}", proof.because)
        self.draft.wait(f"{volume_id} is being tried", "fast")

    def _await_word(self, instance_ids: list[str], condition: str) -> None:
        draft, recovery = self.draft, self.recovery
        text = f"{self.etcd} {condition} on {', '.join(instance_ids)}"
        could_serve = recovery.way_back is not None and recovery.was_serving
        if could_serve and draft.passed(recovery.since, draft.timers.start_wait):
            self._give_up(f"timers.start_wait has passed, and {text}")
        elif draft.passed(recovery.since, draft.timers.alert_after):
            fix = f"aws ec2 terminate-instances --instance-ids {' '.join(instance_ids)}"
            for instance_id in instance_ids:
                if (report := draft.duty_report(instance_id, self.etcd)) and report.error:
                    text += f"; the agent on {instance_id} says: {report.error}"
            draft.hold(HoldCode.NOT_STOPPED, self.etcd, text, fix)
        else:
            draft.wait(text, "fast" if recovery.checking else "slow")

    def _slot_of_named_volume(self) -> str | None:
        seats = self.draft.record(self.etcd).seats
        named = (s for s in self.draft.kept_slots if s in seats)
        return next((s for s in named if seats[s].volume_id == self.recovery.volume_id), None)

    def _must_swap_volumes(self) -> bool:
        """An instance mounts one volume for a cluster, so its member has to stop for another."""
        draft, slot = self.draft, self._slot_of_named_volume()
        if slot is None or not stopping.may_be_serving(draft, self.etcd):
            return False
        return draft.seat(self.etcd, slot).ran_on != self.recovery.volume_id or bool(
            self.recovery.attempt
        )

    def _try_on_one_slot(self, volume_id: str) -> None:
        draft, etcd, slot = self.draft, self.etcd, self._slot_of_named_volume()
        assert slot
        instance, volume = draft.bound(slot), draft.volumes.get(volume_id)
        if self.recovery.attempt or sources.is_damaged(self.recovery, volume_id):
            if source := self._choose():
                self._restore_from(source)
        elif instance is None or volume is None or instance.zone != volume.zone:
            self._fail(f"slot {slot} has no instance that can attach {volume_id}")
        elif proof := stopping.can_spare(draft, etcd, slot):
            self._stop_one(proof, volume_id)
        else:
            self._fail(
                f"{volume_id} cannot be checked without stopping slot {slot}, which quorum needs"
            )

    # The source

    def _choose(self) -> Candidate | None:
        draft, etcd = self.draft, self.etcd
        aimed = self.recovery.snapshot_key
        if aimed and (
            sources.is_damaged(self.recovery, aimed)
            or not sources.snapshot_named(draft, etcd, aimed)
        ):
            self._keep(self.recovery.but(agreed=self.agreed, snapshot_key=None))
            undoing.seek_own_volumes(draft, etcd)
        stock = sources.stock_of(draft, etcd, self.recovery, self.agreed)
        self._note_reach(stock)
        best = self._best(stock)
        if best and not stock.awaited and is_within(self.agreed, best):
            unrecognised = agreement.unrecognised(draft, etcd)
            self._keep(self.recovery.but(unread=(*stock.stranded, *stock.unlisted, *unrecognised)))
            self._state_the_gap(best, stock)
            return best
        unsettled = stock.awaited or stock.stranded or stock.unlisted or stock.running
        if self.recovery.checking and unsettled and (proof := stopping.nothing_serves(draft, etcd)):
            self._stop(proof)
        elif names := ", ".join(stock.awaited or stock.unlisted or stock.running):
            self._await(f"{names} must be read before {etcd} is restored", self._last_try)
        elif self.agreed.source in stock.stranded or (stock.stranded and not (best and best.slot)):
            self._wait_for_zones(stock)
        else:
            self._fall_back(best)
        return None

    def _state_the_gap(self, best: Candidate, stock: Stock) -> None:
        """It shows only now if the survivor had not been read when the recovery was agreed."""
        agreed = self.agreed
        gap = None if agreed.named or stock.running else gap_after(self.draft, self.etcd, best)
        if gap and gap not in agreed.statement:
            self._keep(self.recovery.but(agreed=agreed.but(statement=f"{agreed.statement}; {gap}")))

    def _note_reach(self, stock: Stock) -> None:
        """The agreed survivor may go further than was known, and all of that is to be kept."""
        agreed = self.agreed
        for each in stock.ready:
            # Without a source, the recovery is an earlier release's, and any survivor was agreed.
            if each.source == agreed.source or (each.slot and not agreed.source):
                reach = max(position(each), agreed.reach or (0, 0))
                agreed = agreed.but(source=each.source, reach=reach, cluster_id=each.cluster_id)
                self._keep(self.recovery.but(agreed=agreed))

    def _best(self, stock: Stock) -> Candidate | None:
        """Among survivors that go equally far, one whose instance can restore it."""
        if not stock.ready:
            return None
        top, attempt = stock.ready[0], self.recovery.attempt
        if self.agreed.source in stock.running:
            top = next(each for each in stock.ready if each.source == self.agreed.source)
        equals = [
            each
            for each in stock.ready
            if (each.cluster_id, position(each)) == (top.cluster_id, position(top))
        ]
        fit = [each for each in equals if each.slot is None or not self._why_unfit(each, each.slot)]
        in_hand = [each for each in fit if attempt and each.source == attempt.source]
        return next(iter(in_hand or fit), top)

    def _why_unfit(self, source: Candidate, slot: str) -> str | None:
        cause = attempts.why_unfit(self.draft, self.etcd, self.recovery, source, slot)
        return cause or why_unreadable(
            self.draft, self.draft.slots[slot].instance_id, source.source
        )

    def _wait_for_zones(self, stock: Stock) -> None:
        draft, etcd = self.draft, self.etcd
        needs = (f"{v} needs an instance in {draft.volumes[v].zone}" for v in stock.stranded)
        evidence = f"{etcd} cannot be restored yet: {'; '.join(needs)}"
        downs = (draft.seat(etcd, slot).down_since for slot in stock.stranded.values())
        if self._is_blocking():
            self._await(evidence, self.recovery.since)
        elif draft.passed(
            max((self.recovery.since, *filter(None, downs))), draft.timers.alert_after
        ):
            draft.hold(HoldCode.WRONG_ZONE, etcd, evidence, draft.command("status"))
        else:
            draft.wait(evidence, "slow")

    def _fall_back(self, best: Candidate | None) -> None:
        """What was agreed is gone, and whatever is left loses more."""
        draft, etcd, recovery, agreed = self.draft, self.etcd, self.recovery, self.agreed
        damage = attempts.failure_on(recovery, agreed.source, None)
        unrecognised = agreement.unrecognised(draft, etcd)
        state = "not recognised" if agreed.source in unrecognised else "gone or damaged"
        cause = damage or f"{agreed.source or 'every survivor'} is {state}"
        if best is None or agreed.named:
            self._fail(cause)
            return
        said = (may_lose(draft, best, recovery.origin, etcd), gap_after(draft, etcd, best))
        loss = "; ".join(filter(None, said))
        if not unrecognised and self._needs_nobody(best):
            terms = sources.agreement(etcd, best, loss, named=False)
            self._keep(self.recovery.but(agreed=terms.but(statement=f"{terms.statement}; {cause}")))
            draft.fact(terms.statement, f"{cause}, and the cluster file says {UNATTENDED}")
            draft.wait(f"{etcd} is to be restored from {best.source}", "fast")
        elif damage:
            self._fail(f"{cause}. The next best is {best.source}, which may lose {loss}")
        else:
            evidence = f"{cause}. The next best is {best.source}, which may lose {loss}"
            draft.hold(HoldCode.RECOVERY_UNAGREED, etcd, evidence, draft.command("recover"))

    def _needs_nobody(self, best: Candidate) -> bool:
        draft, recovery = self.draft, self.recovery
        if draft.config.recovery != "automatic" or (best.slot and draft.record(self.etcd).split):
            return False
        settled = recovery.by == UNATTENDED or recovery.way_back is None
        return settled or is_beyond_resuming(draft, self.etcd)

    # The copy

    def _restore_from(self, source: Candidate) -> None:
        draft, etcd, attempt = self.draft, self.etcd, self.recovery.attempt
        source = unpacking.readable(draft, etcd, self.recovery, source)
        hosts = attempts.hosts_for(draft, etcd, source)
        causes = {slot: self._why_unfit(source, slot) for slot in hosts}
        fit = [slot for slot in hosts if causes[slot] is None]
        if (
            attempt
            and attempt.source == source.source
            and not self._why_unfit(source, attempt.slot)
        ):
            self._follow(attempt, source)
        elif not fit and self._needs_plain_copy(source, hosts):
            self._aim_at(source)
            self._await(unpacking.order_copy(draft, source.source, self._last_try), self._last_try)
        elif not fit:
            self._find_hosts(source, [cause for cause in causes.values() if cause])
        elif self.recovery.checking and source.slot:
            self._stop_for_survivor(source.slot, source.source)
        else:
            self._follow(self._try(source, fit[0]), source)

    def _copy_ahead(self, unconfirmed: list[str]) -> None:
        """The agreed survivor makes its copy while the replacements boot. It is only a copy: the
        source is still chosen, and the cluster founded, once every instance has given its word."""
        draft, etcd, recovery = self.draft, self.etcd, self.recovery
        if recovery.attempt or recovery.was_serving or not draft.holders.isdisjoint(unconfirmed):
            return
        for source in sources.stock_of(draft, etcd, recovery, self.agreed).ready:
            slot = source.slot if source.source == self.agreed.source else None
            host = draft.slots[slot].instance_id if slot else None
            if slot and host not in unconfirmed and not self._why_unfit(source, slot):
                self._try(source, slot)

    def _try(self, source: Candidate, slot: str) -> Attempt:
        attempt = attempts.new_attempt(self.draft, self.etcd, source.source, slot)
        self._keep(self.recovery.but(attempt=attempt))
        because = "nothing is given up before the source is known to be good"
        self.draft.fact(f"try {source.source} on {attempt.instance_id}", because)
        return attempt

    def _needs_plain_copy(self, source: Candidate, hosts: list[str]) -> bool:
        draft, etcd = self.draft, self.etcd
        causes = (attempts.why_unfit(draft, etcd, self.recovery, source, slot) for slot in hosts)
        return unpacking.can_be_copied(draft, etcd, source.source) and not all(causes)

    def _aim_at(self, snapshot: Candidate) -> None:
        if not self._is_blocking():
            self._keep(self.recovery.but(snapshot_key=snapshot.source))

    def _stop_for_survivor(self, slot: str, volume_id: str) -> None:
        draft, etcd = self.draft, self.etcd
        runs = stopping.source_runs(draft, etcd, slot, volume_id)
        if proof := runs or stopping.nothing_serves(draft, etcd):
            self._stop(proof)
        elif spare := stopping.can_spare(draft, etcd, slot):
            self._stop_one(spare, volume_id)
        else:
            self._await(f"{volume_id} has not been checked", self.recovery.since)

    def _find_hosts(self, source: Candidate, causes: list[str]) -> None:
        draft = self.draft
        if source.slot or len(causes) == len(draft.kept_slots):
            self._fail(causes[0])
            return
        self._aim_at(source)
        if causes and draft.passed(self._last_try, draft.timers.alert_after):
            self._fail(causes[0])
        else:
            self._await(f"no slot is ready to restore {self.etcd} yet", self._last_try)

    def _follow(self, attempt: Attempt, source: Candidate) -> None:
        draft, etcd, recovery = self.draft, self.etcd, self.recovery
        answer = (
            stopping.source_is_checked(draft, etcd, attempt)
            if recovery.checking
            else setting_aside.for_restore(draft, etcd, recovery, attempt)
        )
        if isinstance(answer, Doubt):
            self._await(answer.why, max(attempt.since, recovery.since))
        elif isinstance(answer, MayStop):
            self._stop(answer)
        else:
            self._found(answer, source)

    def _found(self, proof: Replaced, source: Candidate) -> None:
        draft, etcd, attempt = self.draft, self.etcd, proof.attempt
        founding = Founding(
            kind="restore",
            token=attempt.token,
            slot=attempt.slot,
            instance_id=attempt.instance_id,
            since=draft.now,
            snapshot_key=attempt.source if attempt.from_snapshot else None,
            origin=source.cluster_id,
            set_aside=proof.label,
            recovery=self.recovery.but(agreed=self.agreed),
            replaced=undoing.former(draft, etcd),
        )
        cluster_id = found(draft, etcd, founding)
        draft.set_record(etcd, min_revision=draft.record(etcd).min_revision + REVISION_LEAP)
        text = (
            f"restore {etcd} from {attempt.source} in slot {attempt.slot}, as cluster {cluster_id}"
        )
        draft.fact(text, proof.because)
