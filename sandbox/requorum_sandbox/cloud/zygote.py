"""The parent of all workers: `python zygote.py MODULE...` preloads modules and forks on request.

Requests and answers are lines of JSON on stdin and stdout. It ends when stdin closes, and the
kernel then ends the workers. It must never start a thread, because it forks.
"""

import ctypes
import functools
import gc
import importlib
import json
import os
import pkgutil
import runpy
import select
import signal
import sys
import traceback
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn

_PR_SET_PDEATHSIG = 1
_SERVICES = (
    "autoscaling",
    "dynamodb",
    "ec2",
    "events",
    "lambda",
    "route53",
    "s3",
    "secretsmanager",
)


def _preload(names: list[str]) -> None:
    for name in names:
        # The worker that needs a broken module imports it again, and reports the error.
        with suppress(Exception):
            module = importlib.import_module(name.removesuffix(".*"))
            if name.endswith(".*"):
                found = pkgutil.walk_packages(module.__path__, f"{module.__name__}.")
                _preload([one.name for one in found])


def _share_service_models() -> None:
    """Every botocore session parses the same large files. Here they are parsed once."""
    import botocore.loaders
    import botocore.session

    files: Any = botocore.loaders.JSONFileLoader
    files.load_file = staticmethod(functools.cache(files().load_file))
    loader: Any = botocore.loaders.Loader
    for name in ("list_available_services", "list_api_versions"):
        setattr(loader, name, staticmethod(getattr(botocore.loaders.create_loader(), name)))
    session = botocore.session.get_session()
    for service in _SERVICES:
        session.create_client(
            service, "us-east-1", aws_access_key_id="-", aws_secret_access_key="-"
        )


def _build_validators(model: Any) -> None:
    """The product builds them on first use, which would be once in every worker."""
    for subclass in model.__subclasses__():
        subclass.model_rebuild(raise_errors=False)
        _build_validators(subclass)


def _become_worker(order: dict[str, Any], parent: int) -> NoReturn:
    try:
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0)
        if os.getppid() != parent:
            os._exit(1)
        signal.set_wakeup_fd(-1)
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        log = os.open(order["log"], os.O_WRONLY | os.O_APPEND)
        for source, target in ((os.open(os.devnull, os.O_RDONLY), 0), (log, 1), (log, 2)):
            os.dup2(source, target)
        os.chdir(order["environment"]["LAMBDA_TASK_ROOT"])
        if command := order["command"]:
            os.execve(command[0], command, order["environment"])
        # Added to what is there, because a preloaded module may have set a variable of its own.
        os.environ.update(order["environment"])
        if tempfile := sys.modules.get("tempfile"):
            vars(tempfile)["tempdir"] = None
        sys.argv = ["runtime", order["environment"]["_HANDLER"]]
        runpy.run_path(str(Path(__file__).with_name("runtime.py")), run_name="__main__")
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(1)


def _say(answers: int, answer: dict[str, int]) -> None:
    os.write(answers, json.dumps(answer).encode() + b"\n")


def _serve(alive: set[int], answers: int) -> None:
    woken, wake = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    signal.set_wakeup_fd(wake)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    pending, myself = b"", os.getpid()
    while True:
        ready = select.select([0, woken], [], [])[0]
        if woken in ready:
            os.read(woken, 4096)
            # A dead worker is reaped only when the cloud says so: until then it may be signalled,
            # and its process ID must not pass to a stranger.
            for pid in sorted(alive):
                if os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT):
                    alive.remove(pid)
                    _say(answers, {"exited": pid})
        if 0 not in ready:
            continue
        if not (data := os.read(0, 1 << 16)):
            return
        *lines, pending = (pending + data).split(b"\n")
        for order in map(json.loads, lines):
            if "reap" in order:
                os.waitpid(order["reap"], 0)
                continue
            if not (pid := os.fork()):
                os.close(answers)
                _become_worker(order, myself)
            alive.add(pid)
            _say(answers, {"started": pid})


def main(preload: list[str]) -> None:
    # Whatever a module prints on import must not pass for an answer.
    answers = os.dup(1)
    os.dup2(2, 1)
    if preload:
        gc.disable()
        _preload(preload)
        _share_service_models()
        if pydantic := sys.modules.get("pydantic"):
            _build_validators(pydantic.BaseModel)
        # Otherwise the collector writes to every page, and each worker ends up with a copy.
        gc.freeze()
        gc.enable()
    alive: set[int] = set()
    with suppress(BrokenPipeError):
        _serve(alive, answers)
    for pid in alive:
        os.kill(pid, signal.SIGKILL)
    with suppress(ChildProcessError):
        while True:
            os.wait()
    os._exit(0)


if __name__ == "__main__":
    main(sys.argv[1:])
