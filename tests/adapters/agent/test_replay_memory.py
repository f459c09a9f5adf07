"""A replay's memory does not grow with the number of changes."""

import os
import re
import tracemalloc
from pathlib import Path
from types import SimpleNamespace

import pytest

from requorum.model import changes, pieces
from requorum_agent.backups import scratch_member
from requorum_agent.backups.fetching import fetch_changes
from requorum_agent.data import backend
from requorum_agent.data.frames import encode_field
from tests.adapters.agent.backups import first_master, take_snapshot  # noqa: F401
from tests.adapters.agent.rig import plain_rig  # noqa: F401

MB = 1 << 20
ID, PUT = 1, 4


def test_only_a_few_pieces_are_held_at_a_time():
    prefix, stored = changes.folder("test", "main", "c1"), {}
    for index in range(1, 61):
        content, size = pieces.pack(pieces.Head(cluster_id="c1", first=index), [bytes(MB)])
        stored[changes.key_of(prefix, "a", index, 2, changes.Mark(index, index, 0), size)] = content
    bucket = SimpleNamespace(download=lambda _, key: [stored[key]])

    tracemalloc.start()
    try:
        fetched = fetch_changes(bucket, "", list(map(changes.described, stored)), 0, 60)
        total = sum(len(request) for _, requests in fetched for request in requests)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()

    assert total == 60 * MB
    assert peak < 25 * MB


@pytest.mark.servers
@pytest.mark.soak
def test_the_etcd_that_replays_does_not_keep_what_it_has_applied(rig, a, tmp_path, monkeypatch):
    base, used, processes = take_snapshot(a, rig.bucket), [], []
    folder = tmp_path / "replay"
    folder.mkdir()
    member = scratch_member.ScratchMember(rig.etcd.etcd, rig.bucket.root / base.key, folder, {})
    start = member._started
    monkeypatch.setattr(member, "_started", lambda to: processes.append(start(to)) or processes[0])

    def requests():
        put = encode_field(PUT, encode_field(1, b"large") + encode_field(2, os.urandom(MB)))
        for number in range(1, 1501):
            status = Path(f"/proc/{processes[0].pid}/status").read_text()
            used.append(int(re.search(r"RssAnon:\s*(\d+)", status)[1]) * 1024)
            yield encode_field(ID, number) + put

    member.apply(requests())

    assert backend.position(member.database)[1] == base.revision + 1500
    assert max(used) < 750 * MB
