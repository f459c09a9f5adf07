"""A member stands still while it hashes, so its database is brought into memory first."""

import os
import re
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, nullcontext
from itertools import pairwise
from pathlib import Path
from types import SimpleNamespace

import pytest

from requorum.adapters.etcd import members, session, wire
from requorum.model.config import EtcdConfig
from requorum.model.errors import Unavailable
from requorum.model.observation import Target
from tests import etcd_versions
from tests.adapters.etcd_rig import EtcdRig


def client_of(rig):
    direct = [("grpc.enable_http_proxy", 0)]
    return closing(wire.Client(rig.target(1).ip, rig.spec.client_port, grpc_options=direct))


def fill(client, megabytes):
    """Many writes to a commit, so that etcd reads few of their pages back."""
    for _ in range(megabytes):
        puts = [client.transactions.put(os.urandom(8), os.urandom(10_000)) for _ in range(100)]
        client.transaction([], puts, [])
    # A deletion is committed at once.
    client.put("last", "")
    client.delete("last")


def megabytes_mapped(rig):
    maps = Path(f"/proc/{rig.processes[1].pid}/smaps").read_text()
    return sum(map(int, re.findall(r"snap/db\n.*?^Rss: +(\d+)", maps, re.M | re.S))) / 1000


def digest(rig, revision=None):
    member = rig.serving(1)
    return rig.adapter.digest(rig.spec, rig.target(1), member, revision or member.revision, 120)


def longest_stall(rig, client):
    with ThreadPoolExecutor() as pool:
        moments, hashing = [time.monotonic()], pool.submit(digest, rig)
        while not hashing.done():
            client.put("steady", "")
            moments.append(time.monotonic())
    assert hashing.result().hash is not None
    return max(later - one for one, later in pairwise(moments))


@pytest.mark.servers
@pytest.mark.parametrize("version", etcd_versions.every(but_in_the_soak=["3.4", "3.6", "3.7"]))
def test_a_member_has_read_its_database_before_it_is_asked_to_hash(tmp_path, monkeypatch, version):
    call, mapped = session.Session.call, {}

    def noted(self, which, *rest, **fields):
        mapped.setdefault(which, megabytes_mapped(rig))
        return call(self, which, *rest, **fields)

    with EtcdRig(tmp_path, tls="none", version=version) as rig, client_of(rig) as client:
        fill(client, 40)
        before = megabytes_mapped(rig)
        monkeypatch.setattr(session.Session, "call", noted)
        digest(rig)
        assert before < 38 < mapped[wire.HASH_KV]

        rig.ctl("compact", "3")
        mapped.clear()
        with pytest.raises(Unavailable, match="has been compacted"):
            digest(rig, revision=2)
        assert digest(rig, revision=10**6).hash is None
        assert wire.HASH not in mapped


@pytest.mark.servers
@pytest.mark.soak
@pytest.mark.parametrize("version", etcd_versions.every())
def test_a_member_takes_writes_while_its_database_comes_from_the_disk(tmp_path, version):
    with EtcdRig(tmp_path, tls="none", version=version) as rig, client_of(rig) as client:
        fill(client, 400)
        with (tmp_path / "m1/member/snap/db").open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        from_the_disk, in_memory = longest_stall(rig, client), longest_stall(rig, client)
    assert from_the_disk < in_memory + 2


@pytest.mark.parametrize(
    ("reads", "timeout", "hashed_at"),
    [
        ([2], 205, 2),
        ([50], 205, 50),
        # It was only not in memory.
        ([195, 2], 205, 197),
        ([20, 1], 30, 21),
        # It does not fit, and the stall would outlast the call or kubeadm's liveness probe.
        ([20, 20], 30, None),
        ([65] * 4, 205, None),
    ],
)
def test_no_hash_begins_until_a_read_shows_it_to_be_short(monkeypatch, reads, timeout, hashed_at):
    clock, reads, hashes = [0], iter(reads), []
    header = SimpleNamespace(cluster_id=1, member_id=2, revision=3)

    def call(which, until, **_):
        clock[0] += next(reads) if which is wire.HASH else 0
        if clock[0] > until:
            raise session.Failure("timeout", "no answer in time")
        hashes.extend(clock * (which is wire.HASH_KV))
        return SimpleNamespace(header=header, hash=4, compact_revision=0)

    member = SimpleNamespace(secret=None, status=SimpleNamespace(header=header), call=call)
    monkeypatch.setattr(session.Dialer, "session", lambda *_: nullcontext(member))
    for module in (members, session):
        monkeypatch.setattr(module, "time", SimpleNamespace(monotonic=lambda: clock[0]))
    target = Target(instance_id="i-1", ip="127.0.0.2")
    known = SimpleNamespace(cluster_id="1", member_id="2")

    with nullcontext() if hashed_at else pytest.raises(Unavailable, match="no answer in time"):
        members.EtcdMembers(None).digest(EtcdConfig(tls="none"), target, known, 3, timeout)
    assert hashes == [hashed_at] * bool(hashed_at)
