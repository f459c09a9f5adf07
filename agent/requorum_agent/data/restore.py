"""Making a one-member cluster's data from a snapshot, or from the volume's own data."""

import hashlib
import json
import shutil
import tempfile
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from pathlib import Path

from requorum.model.errors import Refused
from requorum.model.mail import Duty, Restore
from requorum_agent import durable, programs, urls
from requorum_agent.data import disk, replay
from requorum_agent.host import Mount
from requorum_agent.ports import Release

MIN_BUMP = 1_000_000_000
_TRAILER = hashlib.sha256().digest_size
_PATIENCE = 1800

# The chunks of an object, by bucket and key.
Download = Callable[[str, str], Iterable[bytes]]


class VolumeRestorer:
    """Works in `restoring/` on the volume. `restoring/<member ID>` appears only when complete."""

    def __init__(self, etcd: Path, release: Callable[[], Release | None], download: Download):
        self._etcd = etcd
        self._release = release
        self._download = download
        self._jobs: dict[Path, tuple[Duty, Future[None]]] = {}

    def prepare(self, mount: Mount, duty: Duty) -> bool:
        if job := self._jobs.get(mount.path):
            if not job[1].done():
                return False
            del self._jobs[mount.path]
            if job[0].member_id == duty.member_id:
                job[1].result()
        if _complete(mount, duty).is_dir():
            return True
        future: Future[None] = Future()
        self._jobs[mount.path] = (duty, future)
        # A restore can take minutes, through which the agent has to go on reporting.
        threading.Thread(target=self._work, args=(mount, duty, future), daemon=True).start()
        return False

    def install(self, mount: Mount, duty: Duty) -> None:
        durable.move(_complete(mount, duty), mount.path / disk.MEMBER)

    def _work(self, mount: Mount, duty: Duty, future: Future[None]) -> None:
        try:
            folder = mount.path / disk.RESTORING
            durable.make_folder(folder)
            # Only working copies are ever in here, and one that a crash left may fill the disk.
            for leftover in folder.glob("scratch-*"):
                shutil.rmtree(leftover, ignore_errors=True)
            with tempfile.TemporaryDirectory(prefix="scratch-", dir=folder) as scratch:
                member = self._restore(mount, duty, Path(scratch))
                for path in (*member.rglob("*"), member):
                    durable.sync(path)
                durable.move(member, _complete(mount, duty))
        except Exception as error:  # raised again in the agent's thread
            future.set_exception(error)
        else:
            future.set_result(None)

    def _restore(self, mount: Mount, duty: Duty, scratch: Path) -> Path:
        source = duty.restore or Restore()
        if source.snapshot_key:
            snapshot, flags = scratch / "snapshot.db", []
            _save(self._download(source.bucket or "", source.snapshot_key), snapshot)
        else:
            quota = duty.flags.get("quota-backend-bytes")
            snapshot = replay.replay(self._etcd, mount.path / disk.MEMBER, scratch, quota)
            flags = ["--skip-hash-check"]
        tool = programs.snapshot_tool(self._etcd)
        if (release := self._release()) and release.can_bump_revision:
            status = programs.run(tool, "snapshot", "status", snapshot, "-wjson", timeout=_PATIENCE)
            bump = max(MIN_BUMP, source.min_revision - json.loads(status)["revision"])
            flags += [f"--bump-revision={bump}", "--mark-compacted"]
        name, url = urls.member_name(duty), urls.peer_url(duty)
        programs.run(
            tool,
            *("snapshot", "restore", str(snapshot), *flags),
            f"--name={name}",
            f"--data-dir={scratch / 'restored'}",
            f"--initial-cluster={name}={url}",
            f"--initial-cluster-token={duty.token}",
            f"--initial-advertise-peer-urls={url}",
            timeout=_PATIENCE,
        )
        member = scratch / "restored" / disk.MEMBER
        data, _ = disk.examine(member)
        if data.kind != "intact" or data.member_id != duty.member_id:
            raise Refused(f"the restored copy is not member {duty.member_id}: {data.detail}")
        return member


def _complete(mount: Mount, duty: Duty) -> Path:
    return mount.path / disk.RESTORING / str(duty.member_id)


def _save(chunks: Iterable[bytes], path: Path) -> None:
    digest, held = hashlib.sha256(), b""
    with path.open("wb") as file:
        for chunk in chunks:
            file.write(chunk)
            held += chunk
            digest.update(held[:-_TRAILER])
            held = held[-_TRAILER:]
    if held != digest.digest():
        raise Refused("the snapshot does not match its SHA-256 trailer: it is cut short or damaged")
