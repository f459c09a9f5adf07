"""The baseline of a repair: its calls, back to back, by a script that knows every answer.

Its libraries are loaded and its connections are open before the clock starts. It reads nothing,
checks nothing and records nothing.
"""

from dataclasses import dataclass
from typing import Any

from etcd3 import etcdrpc

from benchmarks.stopwatch import host, moment
from requorum_sandbox.hardware import Machine
from requorum_sandbox.sandbox import Sandbox

# etcd3's messages predate learners: field 2 of MemberAddRequest, set to true.
_AS_LEARNER = b"\x10\x01"


@dataclass(frozen=True)
class Script:
    sandbox: Sandbox
    slot: str
    # An etcd3 client of the leader.
    leader: Any

    def resume(self, machine: Machine, volume_id: str) -> None:
        self._start(machine, self._prepare(machine, volume_id))

    def replace(self, machine: Machine) -> None:
        volume_id = self.sandbox.create_volume(self.slot, zone=machine.instance.zone)
        flags = self._prepare(machine, volume_id)
        request = etcdrpc.MemberAddRequest(peerURLs=[self._url(self.slot, 2380)])
        reply = self._call("MemberAdd", request.SerializeToString() + _AS_LEARNER)
        member_id = etcdrpc.MemberAddResponse.FromString(reply).member.ID
        peers = ",".join(f"{slot}={self._url(slot, 2380)}" for slot in self.sandbox.slots)
        self._start(machine, flags | {"initial-cluster": peers})
        # MemberPromoteRequest has the one field of MemberRemoveRequest.
        promotion = etcdrpc.MemberRemoveRequest(ID=member_id).SerializeToString()
        moment(lambda: self._call("MemberPromote", promotion))

    def _call(self, method: str, request: bytes) -> bytes:
        return bytes(self.leader.channel.unary_unary(f"/etcdserverpb.Cluster/{method}")(request, 5))

    def _url(self, slot: str, port: int) -> str:
        return f"https://{host(slot)}:{port}"

    def _prepare(self, machine: Machine, volume_id: str) -> dict[str, object]:
        sandbox, ip = self.sandbox, machine.instance.private_ip
        sandbox.set_record(host(self.slot), ip)
        ec2 = sandbox.cloud.client("ec2")
        ec2.attach_volume(VolumeId=volume_id, InstanceId=machine.id, Device="/dev/sdf")
        flags: dict[str, object] = {"data-dir": machine.devices / volume_id}
        for prefix in ("", "peer-"):
            issued = sandbox.authorities["main"].issue(host(self.slot), hosts=[host(self.slot), ip])
            cert, key = issued.save(machine.root / f"{prefix}member")
            flags |= {
                f"{prefix}cert-file": cert,
                f"{prefix}key-file": key,
                f"{prefix}trusted-ca-file": sandbox.etcd().variables["ETCDCTL_CACERT"],
                f"{prefix}client-cert-auth": "true",
            }
        return flags

    def _start(self, machine: Machine, flags: dict[str, object]) -> None:
        every = flags | {
            "name": self.slot,
            "listen-peer-urls": "https://0.0.0.0:2380",
            "listen-client-urls": "https://0.0.0.0:2379",
            "initial-advertise-peer-urls": self._url(self.slot, 2380),
            "advertise-client-urls": self._url(self.slot, 2379),
            "initial-cluster-state": "existing",
        }
        command = [str(self.sandbox.image.etcd), *(f"--{k}={v}" for k, v in every.items())]
        machine.start("etcd-main", lambda: command)
