"""The baseline of a repair: its calls, back to back, by a script that knows every answer.

Its libraries are loaded and its connections are open before the clock starts. It reads nothing,
checks nothing and records nothing. Whatever can be done side by side is.
"""

import secrets
import shutil
import socket
import subprocess
import time
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from etcd3 import etcdrpc

from benchmarks import launching, stopwatch
from benchmarks.launching import Newcomer
from benchmarks.stopwatch import host, moment
from requorum_sandbox.hardware import Machine
from requorum_sandbox.sandbox import Sandbox

# etcd3's messages predate learners: field 2 of MemberAddRequest, set to true.
_AS_LEARNER = b"\x10\x01"
_SEVEN_SECONDS, _TO_SERVE = 7, 0.05

Flags = dict[str, object]


def add_learner(leader: Any, url: str) -> int:
    """As soon as etcd allows it."""
    request = etcdrpc.MemberAddRequest(peerURLs=[url]).SerializeToString() + _AS_LEARNER
    reply = stopwatch.outcome(lambda: _call(leader, "MemberAdd", request))
    return int(etcdrpc.MemberAddResponse.FromString(reply).member.ID)


def promote(leader: Any, member_id: int) -> None:
    # MemberPromoteRequest has the one field of MemberRemoveRequest.
    promotion = etcdrpc.MemberRemoveRequest(ID=member_id).SerializeToString()
    moment(lambda: _call(leader, "MemberPromote", promotion))


def _call(leader: Any, method: str, request: bytes) -> bytes:
    return bytes(leader.channel.unary_unary(f"/etcdserverpb.Cluster/{method}")(request, 5))


def download(sandbox: Sandbox, key: str, path: Path) -> Path:
    """On loopback one stream is faster than ranges side by side."""
    body = sandbox.cloud.client("s3").get_object(Bucket=sandbox.stack.bucket, Key=key)["Body"]
    with path.open("wb") as file:
        shutil.copyfileobj(body, file, 1 << 20)
    return path


def restore(sandbox: Sandbox, database: Path, data: Path, name: str, url: str) -> None:
    """Into `data`, whose own member is set aside. A database that is no snapshot has no hash."""
    command = [
        *(str(sandbox.image.etcdutl), "snapshot", "restore", str(database)),
        *("--bump-revision=1000000000", "--mark-compacted"),
        f"--skip-hash-check={database.is_relative_to(data / 'member')}",
        *(f"--name={name}", f"--data-dir={data / 'restored'}", f"--initial-cluster={name}={url}"),
        f"--initial-cluster-token={secrets.token_hex(8)}",
        f"--initial-advertise-peer-urls={url}",
    ]
    subprocess.run(command, check=True, capture_output=True)
    if (data / "member").exists():
        (data / "member").rename(data / "set-aside")
    (data / "restored" / "member").rename(data / "member")


@dataclass(frozen=True)
class Script:
    sandbox: Sandbox
    # The database is so large that the leader sends it whole.
    is_filled: bool = False

    def resume(self, slot: str, new: Newcomer, volume_id: str) -> None:
        self._start(slot, *self._prepare(slot, new, volume_id))

    def replace(self, slot: str, new: Newcomer, leader: Any) -> None:
        """`leader` is an etcd3 client."""
        self._join(slot, *self._prepare(slot, new), leader, self.sandbox.slots)

    def recover(self, new: Mapping[str, Newcomer], key: str | None) -> None:
        """From the snapshot with that key, or else from the one slot that is not `new`."""
        sandbox = self.sandbox
        with ThreadPoolExecutor(len(new)) as pool:
            ready = {slot: pool.submit(self._prepare, slot, one) for slot, one in new.items()}
            first = min(new) if key else min(set(sandbox.slots) - set(new))
            machine, flags = ready.pop(first).result() if key else self._stop(first)
            data = Path(str(flags["data-dir"]))
            source = download(sandbox, key, data / "saved") if key else data / "member/snap/db"
            restore(sandbox, source, data, first, _url(first, 2380))
            self._start(first, machine, flags)
            stopwatch.moment_of_serving(sandbox, machine)
            members = [first]
            with stopwatch.client(sandbox, machine.id) as leader:
                for slot, prepared in ready.items():
                    members.append(slot)
                    self._join(slot, *prepared.result(), leader, members)

    def _stop(self, slot: str) -> tuple[Machine, Flags]:
        """In good order, so that its database has all that was committed."""
        machine = self.sandbox.machine(slot)
        machine.stop("etcd-main", grace=60)
        (data,) = machine.devices.iterdir()
        return machine, {"data-dir": data, **self._certificates(slot, machine)}

    def _join(
        self, slot: str, machine: Machine, flags: Flags, leader: Any, members: Iterable[str]
    ) -> None:
        # A learner that the leader cannot reach yet would lose seven seconds.
        moment(lambda: socket.gethostbyname(host(slot)) == machine.instance.private_ip)
        member_id = add_learner(leader, _url(slot, 2380))
        peers = ",".join(f"{each}={_url(each, 2380)}" for each in members)
        self._start(slot, machine, flags | {"initial-cluster": peers})
        if self.is_filled and _would_sit_out(machine):
            machine.stop("etcd-main")
            self._start(slot, machine, flags)
        promote(leader, member_id)

    def _prepare(
        self, slot: str, new: Newcomer, volume_id: str | None = None
    ) -> tuple[Machine, Flags]:
        sandbox = self.sandbox
        volume_id = volume_id or sandbox.create_volume(slot, zone=new.zone)
        sandbox.set_record(host(slot), new.ip)
        flags = self._certificates(slot, launching.running(sandbox, new))
        machine = launching.attach(sandbox, new, volume_id, lambda: new.id in sandbox.units)
        return machine, {"data-dir": machine.devices / volume_id, **flags}

    def _certificates(self, slot: str, machine: Machine) -> Flags:
        sandbox, names = self.sandbox, [host(slot), machine.instance.private_ip]
        flags: Flags = {}
        for prefix in ("", "peer-"):
            issued = sandbox.authorities["main"].issue(host(slot), hosts=names)
            cert, key = issued.save(machine.root / f"{prefix}member")
            flags |= {
                f"{prefix}cert-file": cert,
                f"{prefix}key-file": key,
                f"{prefix}trusted-ca-file": sandbox.etcd().variables["ETCDCTL_CACERT"],
                f"{prefix}client-cert-auth": "true",
            }
        return flags

    def _start(self, slot: str, machine: Machine, flags: Flags) -> None:
        every = flags | {
            "name": slot,
            "listen-peer-urls": "https://0.0.0.0:2380",
            "listen-client-urls": "https://0.0.0.0:2379",
            "initial-advertise-peer-urls": _url(slot, 2380),
            "advertise-client-urls": _url(slot, 2379),
            "initial-cluster-state": "existing",
            **self.sandbox.config["etcd"]["main"].get("flags", {}),
        }
        command = [str(self.sandbox.image.etcd), *(f"--{k}={v}" for k, v in every.items())]
        machine.start("etcd-main", lambda: command)


def _would_sit_out(machine: Machine) -> bool:
    """A learner whose own name came with the database waits seven seconds, unless restarted."""
    began = time.time()
    moment(lambda: "applied snapshot" in machine.log("etcd-main"))
    if time.time() - began > _SEVEN_SECONDS / 2:
        return False
    time.sleep(_TO_SERVE)
    return "ready to serve" not in machine.log("etcd-main")


def _url(slot: str, port: int) -> str:
    return f"https://{host(slot)}:{port}"
