"""One execution environment: a process, and the Lambda Runtime API that it is served by."""

import json
import queue
import signal
import threading
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from requorum_sandbox.cloud.endpoint import Endpoint, HttpReply, HttpRequest
from requorum_sandbox.cloud.processes import Brood, Child

# Lambda's own limit is 10 s, which a loaded test machine can miss through no fault of the code.
_INIT_SECONDS = 120


@dataclass
class Invocation:
    function: str
    id: str
    payload: bytes
    started_at: float
    response: bytes = b""
    # The error's type and message, if the handler raised, timed out or died.
    error: str | None = None
    log: str = ""
    # None while it runs. It includes the start of a new worker.
    seconds: float | None = None
    cold: bool = False
    pid: int = 0
    max_memory_mb: float | None = None

    @property
    def event(self) -> Any:
        return json.loads(self.payload)

    @property
    def result(self) -> Any:
        return json.loads(self.response or b"null")


def _failure(kind: str, message: str) -> tuple[bool, bytes]:
    return True, json.dumps({"errorType": kind, "errorMessage": message}).encode()


class Worker:
    _child: Child

    def __init__(self, host: str, log: Path) -> None:
        self.log = log
        self._logged = 0
        self._api = Endpoint(host, 0, self._answer)
        self._work: queue.SimpleQueue[HttpReply | None] = queue.SimpleQueue()
        # Whether the invocation failed, and the handler's answer.
        self._outcomes: queue.SimpleQueue[tuple[bool, bytes]] = queue.SimpleQueue()
        self._asking = threading.Event()
        self._broken = False

    def start(self, brood: Brood, command: Sequence[str], environment: Mapping[str, str]) -> None:
        self.log.touch()
        self._api.open()
        api = {"AWS_LAMBDA_RUNTIME_API": f"{self._api.host}:{self._api.port}"}
        order = {"command": command, "environment": {**environment, **api}, "log": str(self.log)}
        try:
            self._child = brood.fork(order, self._exited)
        except BaseException:
            self._api.close()
            raise

    @property
    def alive(self) -> bool:
        return not self._child.exited.is_set()

    def run(self, invocation: Invocation, arn: str, timeout: float) -> None:
        invocation.pid = self._child.pid
        self.thaw()
        self._asking.wait(_INIT_SECONDS)
        self._asking.clear()
        headers = {
            "Content-Type": "application/json",
            "Lambda-Runtime-Aws-Request-Id": invocation.id,
            "Lambda-Runtime-Deadline-Ms": str(int((time.time() + timeout) * 1000)),
            "Lambda-Runtime-Invoked-Function-Arn": arn,
        }
        self._work.put(HttpReply(200, headers, invocation.payload))
        try:
            failed, invocation.response = self._outcomes.get(timeout=timeout)
        except queue.Empty:
            self._broken = True
            message = f"Task timed out after {timeout:.2f} seconds"
            failed, invocation.response = _failure("Sandbox.Timedout", message)
        invocation.max_memory_mb = self._child.peak_memory_mb()
        if self._broken:
            self.kill()
        else:
            # Lambda freezes an idle environment, with any threads that the handler left running.
            self.freeze()
        if failed:
            invocation.error = "{errorType}: {errorMessage}".format_map(invocation.result)
        invocation.log = self.unread_log()
        self._logged = self.log.stat().st_size

    def unread_log(self) -> str:
        with self.log.open("rb") as log:
            log.seek(self._logged)
            return log.read().decode(errors="replace")

    def kill(self) -> None:
        self._child.signal(signal.SIGKILL)
        self._child.exited.wait()

    def freeze(self) -> None:
        self._child.signal(signal.SIGSTOP)

    def thaw(self) -> None:
        self._child.signal(signal.SIGCONT)

    def _exited(self) -> None:
        self._outcomes.put(_failure("Runtime.ExitError", "Runtime exited without a response"))
        self._asking.set()
        self._work.put(None)
        self._api.close()

    def _answer(self, request: HttpRequest) -> HttpReply | None:
        if request.method == "GET":
            self._asking.set()
            return self._work.get()
        self._broken = request.target.endswith("/init/error")
        self._outcomes.put((request.target.endswith("/error"), request.body))
        if self._broken:
            self._asking.set()
        return HttpReply(202)
