"""Following a log through what a follower meets only now and then."""

import pytest

from requorum_agent.backups import requests
from requorum_agent.backups.tail import Tail
from requorum_agent.data import frames
from requorum_agent.data.frames import Damaged


def put(text):
    return frames.encode_field(1, 7) + frames.encode_field(4, frames.encode_field(1, text.encode()))


class Log:
    def __init__(self, member, first=0):
        self.folder, self.crc, self.count = member / "wal", 0, 0
        self.folder.mkdir()
        self.cut(first)

    def cut(self, first):
        self.path = self.folder / f"{self.count:016x}-{first:016x}.wal"
        self.path.write_bytes(frames.encode_frame(frames.CRC, self.crc, b""))
        self.count += 1

    def write(self, kind, data):
        self.crc = frames.extend(self.crc, data)
        with self.path.open("ab") as file:
            file.write(frames.encode_frame(kind, self.crc, data))

    def add(self, term, *indexes, text=""):
        for index in indexes:
            request = put(text or f"{term}/{index}")
            self.write(frames.ENTRY, frames.encode_message(0, term, index, data=request))

    def snapshot(self, term, index):
        self.write(frames.SNAPSHOT, frames.encode_numbers(index, term))


def read(tail):
    assert tail.read()
    return tail.first, [entry.term for entry in tail.entries]


def test_a_new_leaders_entries_replace_the_old_ones_also_from_before_the_start(tmp_path):
    log = Log(tmp_path)
    log.add(1, 1, 2, 3, 4, 5)
    tail = Tail(tmp_path, 3)
    assert read(tail) == (4, [1, 1])
    log.add(2, 3)
    assert read(tail) == (4, [])
    log.cut(4)
    log.add(2, 4)
    assert read(tail) == (4, [2])


def test_the_members_own_snapshot_keeps_the_entries_and_the_leaders_drops_them(tmp_path):
    log, tail = Log(tmp_path), Tail(tmp_path, 0)
    log.add(1, 1, 2, 3, 4)
    log.snapshot(1, 2)
    assert read(tail) == (1, [1, 1, 1, 1])
    log.snapshot(2, 3)
    assert read(tail) == (4, [])


def test_a_log_that_is_purged_begins_where_it_can(tmp_path):
    Log(tmp_path, first=50).add(3, 50, 51)
    assert read(Tail(tmp_path, 10)) == (50, [3, 3])


def test_a_record_is_taken_once_it_is_whole_however_large(tmp_path):
    log, tail = Log(tmp_path), Tail(tmp_path, 0)
    log.add(1, 1, text="x" * 3_000_000)
    whole = log.path.read_bytes()
    log.path.write_bytes(whole[:-5000] + bytes(5000))
    assert read(tail) == (1, [])
    log.path.write_bytes(whole)
    assert read(tail) == (1, [1])


def test_a_record_without_data_may_be_followed_by_one_of_any_length(tmp_path):
    log = Log(tmp_path)
    for index in range(1, 300):
        log.add(1, index, text="x" * index)
        log.cut(index + 1)
    assert read(Tail(tmp_path, 0)) == (1, [1] * 299)


def test_no_entry_is_read_past_damage(tmp_path):
    log = Log(tmp_path)
    log.add(1, 1, 2)
    log.path.write_bytes(log.path.read_bytes().replace(b"1/2", b"1/9"))
    log.cut(3)
    log.add(1, 3)
    with pytest.raises(Damaged, match="bad record"):
        Tail(tmp_path, 0).read()


@pytest.mark.parametrize("zeros", [8, 300_000, 3_000_000])
def test_a_stretch_of_zeros_is_not_the_end_of_a_complete_segment(tmp_path, zeros):
    log = Log(tmp_path)
    log.add(1, 1)
    first, end = log.path, log.path.stat().st_size
    log.cut(2)
    log.add(1, 2)
    first.write_bytes(first.read_bytes() + bytes(zeros))
    assert read(Tail(tmp_path, 0)) == (1, [1, 1])

    first.write_bytes(first.read_bytes() + b"more")
    with pytest.raises(Damaged, match=f"bad record at byte {end}$"):
        Tail(tmp_path, 0).read()


@pytest.mark.parametrize("with_id", [True, False])
@pytest.mark.parametrize("head", [b"\x08\x00", b""], ids=["3.5", "3.7 leaves out a 0"])
@pytest.mark.parametrize(("field", "is_kept"), [(3, False), (4, True), (5, True), (6, True)])
def test_a_write_is_kept_whole_and_a_read_is_not(field, is_kept, head, with_id):
    request = frames.encode_field(1, 2**64 - 1) * with_id + frames.encode_field(field, bytes(300))
    numbers = frames.encode_field(2, 200) + frames.encode_field(3, 2**40)
    record = head + numbers + frames.encode_field(4, request) + frames.encode_field(9, b"later")
    assert requests.entry(record) == (2**40, (200, request * is_kept, is_kept))


def test_a_change_of_members_is_no_write_whatever_its_data_looks_like():
    record = frames.encode_message(frames.CONFIGURATION_CHANGE, 2, 9, data=put("x"))
    assert requests.entry(record) == (9, (2, b"", True))
