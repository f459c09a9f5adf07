"""Linux namespaces: no route out, and nothing left behind."""

import ctypes
import fcntl
import os
import signal
import socket
import struct
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from requorum_sandbox.errors import SandboxError

# Every Linux has this folder, so a private tmpfs on it leaves not even a mount point behind.
SCRATCH = Path("/dev/shm")
NAME_SERVER = "198.18.0.2"

_NEW_MOUNT, _NEW_USER, _NEW_PID, _NEW_NET = 0x20000, 0x10000000, 0x20000000, 0x40000000
_MS_BIND, _MS_REC, _MS_PRIVATE, _MS_NOSUID_NODEV_NOEXEC = 0x1000, 0x4000, 0x40000, 0xE
_PR_SET_PDEATHSIG, _SIOCSIFFLAGS, _IFF_UP, _SI_KERNEL = 1, 0x8914, 1, 0x80

_NOT_ALLOWED = """\
The sandbox needs Linux user, network, mount and PID namespaces, and this
machine does not allow them ({cause}).
  Ubuntu 23.10 and later  sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
  Debian 10 and older     sudo sysctl kernel.unprivileged_userns_clone=1
  RHEL and others         sudo sysctl user.max_user_namespaces=15000
  In a container          start it with --privileged
  macOS and Windows       use the dev container or a Linux virtual machine
`unshare -Urnm true` succeeds once they are allowed."""

_isolated = False


def isolate() -> None:
    """Go on as a new process in new namespaces. Call it before any thread starts.

    The calling process stays behind, passes signals on and exits with the new one's status. When
    either ends, even by SIGKILL, the kernel ends everything that was started inside.
    """
    flags = _allowed_flags()
    sys.stdout.flush()
    sys.stderr.flush()
    _unshare(flags)
    relayed = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT, signal.SIGCHLD}
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, relayed)
    if init := os.fork():
        in_front = _is_in_front()
        status = _relay(init, relayed)
        if in_front:
            _come_to_front()  # a shell inside cannot name this group to give the terminal back
        os._exit(status)
    _call("prctl", _PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0)
    if main := os.fork():
        os.setpgid(0, 0)  # or a signal to the whole group would be passed on once more
        os._exit(_relay(main, relayed))
    with suppress(OSError):  # containers that mask parts of /proc refuse; only `ps` minds
        _mount("proc", Path("/proc"), "proc", _MS_NOSUID_NODEV_NOEXEC)
    _furnish()
    signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def separate() -> None:
    """Inside `isolate`, give this thread and all that it starts their own network and scratch."""
    _call("unshare", _NEW_NET | _NEW_MOUNT)
    _furnish()


def take_terminal() -> None:
    """Before an interactive shell, which on leaving hands the terminal to the group it came from.

    That group has to be one inside the namespace, or dash fails and loses its exit status.
    """
    if _is_in_front():
        os.setpgid(0, 0)
        _come_to_front()


def isolated() -> bool:
    return _isolated


def check() -> None:
    """Raise, with the remedy, where namespaces are not allowed."""
    _allowed_flags()


def require_isolation() -> None:
    if not _isolated:
        check()
        raise SandboxError("Call requorum_sandbox.namespaces.isolate() before starting a sandbox.")


def new_network() -> int:
    """A new network namespace, which lasts while the returned descriptor or a process holds it."""
    with _returning():
        _call("unshare", _NEW_NET)
        _raise_loopback()
        return _current_network()


def enter(network: int) -> None:
    _call("setns", network, _NEW_NET)


@contextmanager
def inside(network: int) -> Iterator[None]:
    """Sockets and processes that this thread makes meanwhile belong to `network` for good."""
    with _returning():
        enter(network)
        yield


@contextmanager
def _returning() -> Iterator[None]:
    home = _current_network()
    try:
        yield
    finally:
        enter(home)
        os.close(home)


def _current_network() -> int:
    return os.open("/proc/thread-self/ns/net", os.O_RDONLY)


def _allowed_flags() -> int:
    """Try in a child first: a process cannot leave a user namespace that turns out unusable."""
    if sys.platform != "linux":
        raise SandboxError(_NOT_ALLOWED.format(cause=f"this is {sys.platform}"))
    common = _NEW_NET | _NEW_MOUNT | _NEW_PID
    # Root needs no user namespace, and in one would lose other users' files and loop devices.
    choices = [common, common | _NEW_USER] if os.geteuid() == 0 else [common | _NEW_USER]
    for flags in choices:
        if not (child := os.fork()):
            code = 1
            try:
                _unshare(flags)
                _raise_loopback()
                code = 0
            except OSError as error:
                code = error.errno or 1
            finally:
                os._exit(code)
        if not (errno := os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])):
            return flags
    raise SandboxError(_NOT_ALLOWED.format(cause=os.strerror(errno)))


def _unshare(flags: int) -> None:
    user, group = os.geteuid(), os.getegid()
    _call("unshare", flags)
    if flags & _NEW_USER:
        Path("/proc/self/setgroups").write_text("deny")
        Path("/proc/self/uid_map").write_text(f"0 {user} 1")
        Path("/proc/self/gid_map").write_text(f"0 {group} 1")
    # Otherwise the mounts that follow would show on the host too.
    _mount("none", Path("/"), "", _MS_REC | _MS_PRIVATE)


def _furnish() -> None:
    global _isolated
    _raise_loopback()
    _mount("tmpfs", SCRATCH, "tmpfs", 0)
    files = {
        "resolv.conf": f"nameserver {NAME_SERVER}\noptions timeout:2 attempts:3\n",
        # systemd-resolved is asked over a socket file, which a network namespace does not stop.
        "nsswitch.conf": "passwd: files\ngroup: files\nhosts: files dns\n",
    }
    for name, text in files.items():
        if (target := Path("/etc", name)).exists():
            (SCRATCH / name).write_text(text)
            _mount(str(SCRATCH / name), target, "", _MS_BIND)
    # The user's proxies and AWS account lie outside, and moto fails on a profile that is not there.
    for name in list(os.environ):
        if name.lower().endswith("_proxy") or name.startswith("AWS_"):
            del os.environ[name]
    os.environ.update(
        AWS_CONFIG_FILE=os.devnull,
        AWS_SHARED_CREDENTIALS_FILE=os.devnull,
        AWS_EC2_METADATA_DISABLED="true",
    )
    _isolated = True


def _relay(child: int, signals: set[signal.Signals]) -> int:
    while True:
        received = signal.sigwaitinfo(signals)
        if received.si_signo != signal.SIGCHLD:
            if received.si_code != _SI_KERNEL:  # the terminal has told the whole group itself
                os.kill(child, received.si_signo)
            continue
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            if ended[0] == child:
                code = os.waitstatus_to_exitcode(ended[1])
                return code if code >= 0 else 128 - code


def _is_in_front() -> bool:
    try:
        return os.tcgetpgrp(0) == os.getpgrp()
    except OSError:  # no terminal
        return False


def _come_to_front() -> None:
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTTOU})
    with suppress(OSError):
        os.tcsetpgrp(0, os.getpgrp())
    signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def _raise_loopback() -> None:
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _IFF_UP))


def _mount(source: str, target: Path, kind: str, flags: int) -> None:
    _call("mount", source.encode(), bytes(target), kind.encode(), ctypes.c_ulong(flags), None)


def _call(function: str, *arguments: object) -> None:
    # Python has os.unshare and os.setns only from 3.12 on.
    if getattr(ctypes.CDLL(None, use_errno=True), function)(*arguments):
        errno = ctypes.get_errno()
        raise OSError(errno, f"{function}: {os.strerror(errno)}")
