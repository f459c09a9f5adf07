"""Volumes and snapshots, each a directory."""

import shutil
import subprocess
from pathlib import Path

from requorum_sandbox.errors import SandboxError


class Disks:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        folder.mkdir()

    def path(self, storage_id: str) -> Path:
        return self._folder / storage_id

    def create(self, storage_id: str, source_id: str | None) -> None:
        target = self.path(storage_id)
        # An image's root snapshot is a source that has no directory.
        if source_id is None or not self.path(source_id).exists():
            target.mkdir()
            return
        # etcd preallocates 128 MB for its log, and the directories are kept in memory.
        command = ["cp", "--archive", "--sparse=always", str(self.path(source_id)), str(target)]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        if done.returncode:
            raise SandboxError(f"Could not copy {source_id}: {done.stderr.strip()}")

    def delete(self, storage_id: str) -> None:
        shutil.rmtree(self.path(storage_id), ignore_errors=True)
