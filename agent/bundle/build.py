"""Builds `dist/requorum-agent-<architecture>.tar.gz`, which installs with no network and no pip."""

import argparse
import gzip
import hashlib
import platform
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
PROJECT = HERE.parents[1]
PYTHONS = ("3.11", "3.12", "3.13", "3.14")
LIBRARIES = ("botocore", "cryptography", "google-crc32c", "isal", "pydantic", "pyyaml")
SERVICES = {"dynamodb", "s3", "secretsmanager", "sts"}
SOURCES = {
    "requorum_agent": "agent/requorum_agent",
    "requorum/model": "layers/core/requorum/model",
    "requorum/adapters/pki": "layers/core/requorum/adapters/pki",
}


def build(architecture: str) -> Path:
    archive = PROJECT / "dist" / f"requorum-agent-{architecture}.tar.gz"
    archive.parent.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=archive.parent) as scratch:
        bundle = Path(scratch, "requorum-agent")
        library = bundle / "lib"
        # A compiled module's name holds its Python version, so one folder serves them all.
        for python in PYTHONS:
            _fetch(Path(scratch, python), python, architecture)
            # RECORD has the hashes of scripts that name the Python which installed them.
            unused = shutil.ignore_patterns("bin", ".lock", "RECORD")
            shutil.copytree(Path(scratch, python), library, ignore=unused, dirs_exist_ok=True)
        slimming = [sys.executable, PROJECT / "layers/core/service_models.py"]
        given = [library / "botocore/data", PROJECT / SOURCES["requorum_agent"], *SERVICES]
        subprocess.run(list(map(str, (*slimming, *given))), check=True)
        for target, source in SOURCES.items():
            compiled = shutil.ignore_patterns("__pycache__")
            shutil.copytree(PROJECT / source, library / target, ignore=compiled)
        for name in ("__init__.py", "forwarding.py", "loading.py", "moved.py"):
            shutil.copy(PROJECT / "layers/core/requorum" / name, library / "requorum")
        shutil.copy(library / "requorum_agent/__main__.py", library)
        for path in (HERE / "install", *HERE.glob("requorum-*"), PROJECT / "LICENSE"):
            shutil.copy(path, bundle)
        (bundle / "BUILD").write_text(f"{_digest(library)} {architecture} {' '.join(PYTHONS)}\n")
        with (
            gzip.GzipFile(Path(scratch, "archive"), "wb", compresslevel=6, mtime=0) as packed,
            tarfile.open(fileobj=packed, mode="w") as tar,
        ):
            tar.add(bundle, bundle.name, filter=_same_everywhere)
        Path(scratch, "archive").rename(archive)
    return archive


def _fetch(target: Path, python: str, architecture: str) -> None:
    subprocess.run(
        [
            *(sys.executable, "-m", "uv", "pip", "install", "--quiet", "--only-binary=:all:"),
            f"--python={sys.executable}",
            f"--python-version={python}",
            f"--python-platform={architecture}-manylinux_2_28",
            f"--constraints={PROJECT / 'requirements/dev.txt'}",
            f"--target={target}",
            *LIBRARIES,
        ],
        check=True,
    )
    for service in (target / "botocore/data").iterdir():
        if service.is_dir() and service.name not in SERVICES:
            shutil.rmtree(service)


def _digest(folder: Path) -> str:
    digest = hashlib.sha256()
    for path in sorted(folder.rglob("*")):
        if path.is_file():
            digest.update(bytes(path.relative_to(folder)) + path.read_bytes())
    return digest.hexdigest()[:12]


def _same_everywhere(entry: tarfile.TarInfo) -> tarfile.TarInfo:
    entry.uid = entry.gid = entry.mtime = 0
    entry.uname = entry.gname = "root"
    entry.mode = 0o755 if entry.mode & 0o100 else 0o644
    return entry


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--arch", choices=("x86_64", "aarch64"), default=platform.machine())
    print(build(parser.parse_args().arch))
