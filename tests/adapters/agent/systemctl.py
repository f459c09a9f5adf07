"""Stands in for `systemctl` under a root folder, doing what the unit files there say."""

import configparser
import os
import signal
import subprocess
import sys
import time
from pathlib import Path


def read(path, instance=""):
    unit = configparser.ConfigParser(interpolation=None)
    unit.read_string(path.read_text().replace("%i", instance))
    return unit


def main_pid(root, name):
    try:
        pid = int((root / "run" / name).read_text())
        state = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0]
        exiting = len(os.listdir(f"/proc/{pid}/task")) > 1
    except OSError:
        return 0
    return pid if state != "Z" or exiting else 0


def start(root, name):
    units = root / "etc/systemd/system"
    template, _, instance = name.removesuffix(".service").partition("@")
    unit = read(units / f"{template}@.service", instance)
    where = unit["Unit"]["RequiresMountsFor"]
    if not os.path.ismount(where):
        escape = ["systemd-escape", "--path", "--suffix=mount", where]
        mount = read(units / subprocess.check_output(escape, text=True).strip())["Mount"]
        if not os.path.exists(mount["What"]):
            # The job waits for the device, and until then the unit shows as inactive.
            (root / "run" / f"{name}.job").touch()
            return
        options = ["-t", mount["Type"], "-o", mount["Options"]]
        subprocess.run(["mount", *options, mount["What"], mount["Where"]], check=True)
    if not main_pid(root, name):
        with (root / "run/journal").open("a") as journal:
            command = unit["Service"]["ExecStart"].split()
            process = subprocess.Popen(command, stdout=journal, stderr=journal)
        (root / "run" / name).write_text(str(process.pid))


def main(root, verb, name=""):
    if verb == "show":
        print(f"MainPID={main_pid(root, name)}")
    elif verb == "start":
        start(root, name)
    elif verb == "stop":
        (root / "run" / f"{name}.job").unlink(missing_ok=True)
        if pid := main_pid(root, name):
            os.kill(pid, signal.SIGTERM)
        while main_pid(root, name):
            time.sleep(0.01)
        (root / "run" / name).unlink(missing_ok=True)
    elif verb == "default":
        for link in (root / "etc/systemd/system/multi-user.target.wants").glob("*"):
            assert link.exists()
            start(root, link.name)
    elif verb == "plugged":
        for job in (root / "run").glob("*.job"):
            job.unlink()
            start(root, job.stem)
    else:
        assert verb == "daemon-reload"


if __name__ == "__main__":
    main(Path(sys.argv[1]), *(word for word in sys.argv[2:] if not word.startswith("--")))
