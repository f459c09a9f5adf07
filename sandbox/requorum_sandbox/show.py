"""The demo: it breaks a control plane, narrates the journal, and checks the outcome itself."""

import json
import textwrap
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.text import Text

from requorum.model.journal import Entry
from requorum_sandbox.errors import SandboxError
from requorum_sandbox.inspection import Health
from requorum_sandbox.sandbox import Sandbox
from requorum_sandbox.writer import Writer

_DAY = 86400
# The kinds of journal entry that are shown.
_STYLES = {
    "started": "yellow",
    "step": "",
    "failed": "red",
    "warning": "yellow",
    "hold": "bold red",
    "verdict": "",
    "completed": "green",
}


class Show:
    def __init__(self, sandbox: Sandbox, *, as_json: bool = False) -> None:
        """With `as_json` the narration goes to standard error, and the outcome to the output."""
        self._sandbox = sandbox
        self._as_json = as_json
        self._console = Console(highlight=False, markup=False, stderr=as_json)

    def two_losses(self) -> bool:
        sandbox = self._sandbox
        before = sandbox.wait_until_healthy()
        with self._writing() as writer:
            self._heading("1. Master c is terminated. Its volume survives among stale ones.")
            live = sandbox.volume_id("c")
            foreign = sandbox.create_foreign_volume("c", age=90 * _DAY)
            copy = sandbox.copy_volume("c")
            self._say(f"{live}  the live volume")
            self._say(f"{foreign}  months old, from an earlier cluster")
            self._say(f"{copy}  a copy of the live one, and the newest")
            writer.wait_for_writes(3)
            with self._narrated():
                sandbox.terminate("c")
                self._wait_until_whole()
            resumed = sandbox.volume_id("c")

            self._heading("2. Master c is terminated again, and its volumes are deleted.")
            for stale in (foreign, copy):
                sandbox.cloud.client("ec2").delete_volume(VolumeId=stale)
            middle = sandbox.health()
            with self._narrated():
                sandbox.terminate("c", lose_volume=True)
                after = self._wait_until_whole()
        return self._verdict(
            writer,
            {
                "first loss: the same member came back, on the live volume": (
                    resumed == live and middle.members == before.members
                ),
                "second loss: a new member took its place in the same cluster": (
                    after.member_ids - before.member_ids == {after.members["c"]}
                    and after.cluster_id == before.cluster_id
                ),
            },
        )

    def quorum_loss(self) -> bool:
        sandbox = self._sandbox
        before = sandbox.wait_until_healthy()
        lost = sorted(set(before.members) - {before.leader})
        with self._writing() as writer:
            self._heading(f"1. The followers, {' and '.join(lost)}, are lost with their volumes.")
            writer.wait_for_writes(10)
            with self._narrated():
                since = len(sandbox.journal())
                sandbox.terminate(*lost, lose_volume=True)
                sandbox.wait_for_entry("hold", "quorum-lost", since=since)

            command = ("recover", sandbox.name, "--yes")
            self._heading(f"2. An operator answers the hold: requorum {' '.join(command)}")
            if status := sandbox.run_in_front("requorum", *command, output=self._console.file):
                raise SandboxError(f"requorum recover exited with {status}.")
            after = self._wait_until_whole()
        renewed = after.cluster_id != before.cluster_id
        return self._verdict(writer, {"the recovered cluster has a new ID": renewed})

    def _writing(self) -> Writer:
        self._say("A client keeps creating ConfigMaps through the Kubernetes API.")
        self._say("The sweep is off: only AWS's events wake the functions.")
        return self._sandbox.kubernetes_writer()

    def _wait_until_whole(self) -> Health:
        health = self._sandbox.wait_until_healthy()
        self._sandbox.wait_for_nodes()
        return health

    def _verdict(self, writer: Writer, findings: dict[str, bool]) -> bool:
        sandbox = self._sandbox
        self._heading("Checked with etcdctl and kubectl")
        etcdctl = sandbox.etcd()
        self._say("$ etcdctl endpoint health")
        answers = etcdctl.json("endpoint", "health")
        for answer in sorted(answers, key=lambda answer: answer["endpoint"]):
            self._say(f"{answer['endpoint']} is {'healthy' if answer['health'] else 'unhealthy'}")
        self._say("$ kubectl get nodes")
        columns = "custom-columns=NAME:.metadata.name,INSTANCE:.spec.providerID"
        self._say(sandbox.kubectl("get", "nodes", "--output", columns))
        members = etcdctl.members()
        voters = sum(not member.learner for member in members)
        healthy = sum(answer["health"] for answer in answers)
        total = len(writer.acknowledged)
        kept = total - len(writer.lost())
        findings |= {
            f"{healthy} healthy voters": healthy == voters == len(members) == len(sandbox.slots),
            f"{kept} of {total} acknowledged writes read back": kept == total,
        }
        for finding, holds in findings.items():
            mark = ("ok      ", "green") if holds else ("FAILED  ", "bold red")
            self._console.print(Text.assemble(mark, finding))
        self._say(f"The longest pause between two writes was {writer.longest_stall:.1f} s.")
        passed = all(findings.values())
        if self._as_json:
            journal = [entry.model_dump(exclude_none=True) for entry in sandbox.journal()]
            outcome = {"passed": passed, "checks": findings, "longest_stall": writer.longest_stall}
            print(json.dumps({**outcome, "journal": journal}, indent=2))
        return passed

    @contextmanager
    def _narrated(self) -> Iterator[None]:
        """Print what the journal gains meanwhile, with the seconds since the block began."""
        began = time.time()
        shown = {entry.cursor for entry in self._sandbox.journal()}
        done = threading.Event()

        def follow() -> None:
            last = False
            while not last:
                last = done.wait(0.3)
                for entry in self._sandbox.journal():
                    if entry.cursor not in shown and entry.kind in _STYLES:
                        shown.add(entry.cursor)
                        self._print(entry, entry.at - began)

        follower = threading.Thread(target=follow, daemon=True)
        follower.start()
        try:
            yield
        finally:
            done.set()
            follower.join()

    def _print(self, entry: Entry, seconds: float) -> None:
        clock = f"{seconds:5.1f} s  "
        parts = [(entry.text, "", _STYLES[entry.kind]), (entry.because, "  ", "dim")]
        if entry.next:
            parts.append((f"next: {entry.next}", "  ", "bold"))
        for text, indent, style in parts:
            width = max(20, self._console.width - len(clock) - len(indent))
            for line in textwrap.wrap(text, width, break_on_hyphens=False):
                self._console.print(Text.assemble((clock, "cyan"), indent, (line, style)))
                clock = " " * len(clock)

    def _heading(self, text: str) -> None:
        self._console.print(f"\n{text}", style="bold")

    def _say(self, text: str) -> None:
        self._console.print(text, soft_wrap=True)
