"""The cloud's handle on the zygote, and on the processes that it forks."""

import json
import os
import queue
import re
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from requorum_sandbox.cloud.account import Json
from requorum_sandbox.errors import SandboxError

# -P keeps this folder, whose files have common names, off the module path.
PYTHON = (sys.executable, "-P")

_idle: dict[str | None, "Zygote"] = {}


class Child:
    def __init__(self, pid: int, on_exit: Callable[[], None]) -> None:
        self.pid = pid
        self.exited = threading.Event()
        self._on_exit = on_exit
        self._lock = threading.Lock()

    def signal(self, number: signal.Signals) -> None:
        with self._lock, suppress(ProcessLookupError):
            if not self.exited.is_set():
                os.kill(self.pid, number)

    def peak_memory_mb(self) -> float | None:
        with suppress(OSError):
            if found := re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{self.pid}/status").read_text()):
                return int(found[1]) / 1024
        return None

    def mark_exited(self) -> None:
        with self._lock:
            self.exited.set()
        self._on_exit()


class Brood:
    """One cloud's workers.

    Loading the product costs more than the rest of a sandbox's start, so their parent goes on to
    serve this process's next cloud. It keeps nothing of a cloud, and ends with the process.
    """

    def __init__(self, preload: Sequence[str], environment: Mapping[str, str]) -> None:
        # A child is born in its parent's network.
        network = os.readlink("/proc/thread-self/ns/net")
        self._key = repr((preload, sorted(environment.items()), network)) if preload else None
        self._zygote: Zygote | None = _idle.pop(self._key, None) or Zygote(preload, environment)
        self._children: list[Child] = []
        self._lock = threading.Lock()

    def fork(self, order: Json, on_exit: Callable[[], None]) -> Child:
        with self._lock:
            if self._zygote is None:
                raise SandboxError("The cloud is closed.")
            self._children.append(child := self._zygote.fork(order, on_exit))
        return child

    def close(self) -> None:
        """Returns once all the workers are gone."""
        with self._lock:
            zygote, self._zygote = self._zygote, None
        if zygote is None:
            return
        if self._key is None or self._key in _idle:
            zygote.close()
            return
        for child in self._children:
            child.signal(signal.SIGKILL)
        for child in self._children:
            child.exited.wait()
        _idle[self._key] = zygote


class Zygote:
    def __init__(self, preload: Sequence[str], environment: Mapping[str, str]) -> None:
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        self._process = subprocess.Popen(
            [*PYTHON, "-u", str(Path(__file__).with_name("zygote.py")), *preload],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            env=environment,
            # Ctrl-C is for the sandbox, which then closes the cloud in order.
            start_new_session=True,
        )
        self._forking, self._writing = threading.Lock(), threading.Lock()
        self._on_exit: Callable[[], None] = lambda: None
        self._started: queue.SimpleQueue[Child | None] = queue.SimpleQueue()
        self._listener = threading.Thread(target=self._listen, name="zygote", daemon=True)
        self._listener.start()

    def fork(self, order: Json, on_exit: Callable[[], None]) -> Child:
        with self._forking:
            self._on_exit = on_exit
            self._send(order)
            if child := self._started.get():
                return child
            self._started.put(None)
        said = os.pread(self._log.fileno(), 1 << 20, 0).decode(errors="replace")
        raise SandboxError(f"The workers' parent has ended. {said[-1000:]}")

    def close(self) -> None:
        """Returns once it and all its children are gone."""
        with self._writing, suppress(BrokenPipeError):
            if self._process.stdin:
                self._process.stdin.close()
        self._process.wait()
        self._listener.join()
        self._log.close()

    def _send(self, order: Json) -> None:
        with self._writing, suppress(BrokenPipeError):
            if (pipe := self._process.stdin) and not pipe.closed:
                pipe.write(json.dumps(order).encode() + b"\n")
                pipe.flush()

    def _listen(self) -> None:
        children: dict[int, Child] = {}
        assert self._process.stdout
        with self._process.stdout as answers:
            for answer in map(json.loads, answers):
                if pid := answer.get("started"):
                    children[pid] = Child(pid, self._on_exit)
                    self._started.put(children[pid])
                else:
                    children.pop(answer["exited"]).mark_exited()
                    self._send({"reap": answer["exited"]})
        for child in children.values():
            child.mark_exited()
        self._started.put(None)
