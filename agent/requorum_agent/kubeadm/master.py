"""The `Master` port: what the agent does for a kubeadm master, around the round of its duty."""

import ssl
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from requorum.model.base import Time
from requorum.model.errors import Refused, RequorumError
from requorum.model.mail import Duty, Grant, Kubeadm, MasterReport
from requorum_agent import durable
from requorum_agent.data import unheard
from requorum_agent.host import DataFolder, Host
from requorum_agent.kubeadm import building, member, processes, saving
from requorum_agent.kubeadm.files import Files
from requorum_agent.kubeadm.finishing import Finisher
from requorum_agent.kubeadm.host import NO_MANIFEST, PodHost, address_of
from requorum_agent.kubeadm.material import Setup
from requorum_agent.kubeadm.pods import ETCD
from requorum_agent.kubeadm.signing import Signer
from requorum_agent.peers import HttpPeers
from requorum_agent.ports import Credentials, Ports

FOLDER = "kubeadm"
_FAILURES = (RequorumError, OSError, ValueError)
_BUILDING = "material"
_LONGEST_REST = 30
_BETWEEN_LOOKS = 0.2


class KubeadmMaster:
    def __init__(
        self,
        base: Host,
        folder_at: Callable[[Path], DataFolder],
        secrets: saving.Secrets,
        now: Callable[[], Time],
    ) -> None:
        self._files, self._secrets, self._now = Files(), secrets, now
        folder = base.state_folder / FOLDER
        self._host = PodHost(base, self._files.manifests, folder_at, now)
        self._peers = HttpPeers(base.state_folder, self._context)
        self._finisher = Finisher(self._files, folder, now)
        self._comparison = saving.Comparison(self._files, folder, secrets, now)
        self._signer = Signer(self._files)
        # Why this host is no master yet.
        self._unfit: str | None = None
        self._detail = ""
        self._failures = 0
        self._build_at: Time = 0
        self._look_at: Time = 0
        self._unasked_until: Time = 0

    def is_upgrading(self) -> bool:
        """Not by kubeadm's working folder, which an upgrade that was killed leaves for good."""
        return bool(processes.find("kubeadm", "upgrade"))

    def prepare(self, ports: Ports, duty: Duty, order: Kubeadm) -> Ports:
        self._files.manifests.retire_the_superseded()
        if self._finisher.stage == _BUILDING and self._files.is_joined():
            self._finisher.forget()
        if not self._is_bare():
            self._unfit = self._why_anothers(order)
        elif duty.action == "release":
            self._unfit = "it is leaving"
        elif self._now() >= self._build_at:
            self._build(order)
        self._host.follow(duty)
        host, peers = self._host, self._peers
        return replace(
            ports, host=host, launcher=host, keys=self, peers=peers, interrupt=host.interrupt
        )

    def refresh(self, etcd: str, duty: Duty, grant: Grant | None, now: Time) -> Credentials:
        pod = self._files.manifests.pod(ETCD)
        if self._unfit or pod is None:
            return Credentials(ready=False, problem=self._unfit or NO_MANIFEST)
        renewed = self._signer.answer(duty.kubeadm.renew if duty.kubeadm else {}, now)
        return Credentials(ready=True, expire=member.expiry(pod), renewed=renewed)

    def finish(self, duty: Duty, order: Kubeadm, *, running: bool, upgrading: bool) -> MasterReport:
        if self._unfit:
            return MasterReport(awaits=_BUILDING, detail=self._unfit[:1024])
        serving = running and duty.action not in ("stop", "release") and not upgrading
        if duty.action != "join" or not running:
            # A learner that waits in vain does not answer, and asking would delay its restart.
            self._unasked_until = self._now() + unheard.WORTH_IT_FOR
        due = max(self._look_at, self._unasked_until if duty.action == "join" else 0)
        if serving and self._finisher.awaits(running=True) and self._now() >= due:
            try:
                self._finisher.advance(order)
                self._detail = ""
            except _FAILURES as error:
                self._detail = str(error)
            self._look_at = self._now() + _BETWEEN_LOOKS
        awaits = self._finisher.awaits(running=running)
        if serving and awaits is None:
            self._comparison.advance(order.secret)
        return MasterReport(
            awaits=awaits,
            detail=self._detail[:1024] if awaits else "",
            upgrading=upgrading,
            matches=self._comparison.matches,
            mismatch=self._comparison.mismatch[:1024],
        )

    def _is_bare(self) -> bool:
        """A master whose manifests a person has moved away still has its kubelet's credentials."""
        set_up = self._files.kubeconfig("kubelet").exists() or self._files.manifests.pod(ETCD)
        return self._finisher.stage == _BUILDING or not set_up

    def _why_anothers(self, order: Kubeadm) -> str | None:
        pod = self._files.manifests.pod(ETCD)
        if pod is None or order.address in ("", address_of(pod)):
            return None
        return f"its etcd.yaml is for {address_of(pod)}; run kubeadm reset before making the image"

    def _build(self, order: Kubeadm) -> None:
        finisher = self._finisher
        try:
            material = saving.load(self._secrets, order.secret)
            finisher.begin(_BUILDING)
            building.build(self._files, finisher.config, material, order)
            durable.write(finisher.setup, (material.setup or Setup()).model_dump_json())
            finisher.enter(None)
            self._unfit = None
        except _FAILURES as error:
            self._unfit, self._failures = str(error), self._failures + 1
            self._build_at = self._now() + min(self._failures, _LONGEST_REST)

    def _context(self) -> ssl.SSLContext:
        if (pod := self._files.manifests.pod(ETCD)) is None:
            raise Refused(NO_MANIFEST)
        return member.context_of(pod)
