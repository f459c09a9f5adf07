"""etcd's calls and messages: the etcd3 package's, and those that it predates (learners)."""

import os
import warnings
from dataclasses import dataclass
from typing import Any

# etcd3's generated code loads only with protobuf's Python implementation, chosen at import.
os.environ["PROTOCOL_BUFFERS_PYTHON_IMPLEMENTATION"] = "python"
# gRPC would log each failed handshake, which a probe reports in better words.
os.environ.setdefault("GRPC_VERBOSITY", "NONE")

import grpc
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
    from etcd3 import Etcd3Client, etcdrpc

_FIELDS = {
    "Empty": {},
    "HashKV": {1: "int64 revision"},
    "Hashed": {1: "Header header", 2: "uint32 hash", 3: "int64 compact_revision"},
    "Header": {
        1: "uint64 cluster_id", 2: "uint64 member_id", 3: "int64 revision", 4: "uint64 raft_term",
    },
    "Member": {1: "uint64 id", 2: "string name", 3: "string[] peer_urls", 5: "bool is_learner"},
    "MemberAdd": {1: "string[] peer_urls", 2: "bool is_learner"},
    "MemberPromote": {1: "uint64 id"},
    "Members": {1: "Header header", 2: "Member[] members"},
    "Status": {
        1: "Header header", 2: "string version", 3: "int64 db_size", 4: "uint64 leader",
        5: "uint64 raft_index", 6: "uint64 raft_term", 7: "uint64 applied_index",
        8: "string[] errors", 9: "int64 db_size_in_use", 10: "bool is_learner",
    },
    "Watched": {1: "Header header"},
}  # fmt: skip


def _declare() -> dict[str, Any]:
    kinds = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="etcd.proto", package="etcd", syntax="proto3")
    for title, declarations in _FIELDS.items():
        message = file.message_type.add(name=title)
        for number, declaration in declarations.items():
            kind, name = declaration.split()
            label = kinds.LABEL_REPEATED if kind.endswith("[]") else kinds.LABEL_OPTIONAL
            field = message.field.add(name=name, number=number, label=label)
            if (kind := kind.removesuffix("[]")) in _FIELDS:
                field.type, field.type_name = kinds.TYPE_MESSAGE, f".etcd.{kind}"
            else:
                field.type = getattr(kinds, f"TYPE_{kind.upper()}")
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    find = pool.FindMessageTypeByName
    return {title: message_factory.GetMessageClass(find(f"etcd.{title}")) for title in _FIELDS}


_DECLARED = _declare()
_EMPTY = _DECLARED["Empty"]


@dataclass(frozen=True)
class Call:
    method: str
    request: Any
    reply: Any = _EMPTY

    @property
    def path(self) -> str:
        return f"/etcdserverpb.{self.method}"


STATUS = Call("Maintenance/Status", _EMPTY, _DECLARED["Status"])
RANGE = Call("KV/Range", etcdrpc.RangeRequest, etcdrpc.RangeResponse)
AUTHENTICATE = Call("Auth/Authenticate", etcdrpc.AuthenticateRequest, etcdrpc.AuthenticateResponse)
MEMBER_LIST = Call("Cluster/MemberList", _EMPTY, _DECLARED["Members"])
MEMBER_ADD = Call("Cluster/MemberAdd", _DECLARED["MemberAdd"])
MEMBER_PROMOTE = Call("Cluster/MemberPromote", _DECLARED["MemberPromote"])
MEMBER_REMOVE = Call("Cluster/MemberRemove", etcdrpc.MemberRemoveRequest)
MEMBER_UPDATE = Call("Cluster/MemberUpdate", etcdrpc.MemberUpdateRequest)
MOVE_LEADER = Call("Maintenance/MoveLeader", etcdrpc.MoveLeaderRequest)
DEFRAGMENT = Call("Maintenance/Defragment", _EMPTY)
HASH = Call("Maintenance/Hash", _EMPTY)
HASH_KV = Call("Maintenance/HashKV", _DECLARED["HashKV"], _DECLARED["Hashed"])
ALARM = Call("Maintenance/Alarm", etcdrpc.AlarmRequest)
WATCH = Call("Watch/Watch", etcdrpc.WatchRequest, _DECLARED["Watched"])
SNAPSHOT = Call("Maintenance/Snapshot", _EMPTY, etcdrpc.SnapshotResponse)


class Client(Etcd3Client):  # type: ignore[misc]
    """Takes PEM text where etcd3 takes paths, so that no key is written to disk."""

    def _get_secure_creds(self, ca: str, key: str | None, cert: str | None) -> Any:
        return grpc.ssl_channel_credentials(
            ca.encode(), key.encode() if key else None, cert.encode() if cert else None
        )
