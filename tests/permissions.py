"""A pytest plugin that holds the template's policies to what the functions and the agent do.

A test fails if IAM denied a call while it ran, unless it is marked `denials`. With
`--unused-permissions`, the run fails if a permission allowed no call in any test.
"""

import json
import os
import shutil
import tempfile
from pathlib import Path

import pytest

# Not imported from the sandbox, which would load moto into every run.
LOG_VARIABLE = "REQUORUM_PERMISSIONS_LOG"


def pytest_addoption(parser):
    parser.addoption(
        "--unused-permissions",
        action="store_true",
        help="fail if template.yaml grants something that no test used (for whole runs)",
    )


def pytest_configure(config):
    config.addinivalue_line("markers", "denials: IAM is expected to deny calls during this test")
    config.pluginmanager.register(Permissions(config))


def entries(data, kind):
    return [entry for found, entry in map(json.loads, data.splitlines()) if found == kind]


class Permissions:
    def __init__(self, config):
        worker = getattr(config, "workerinput", None)
        self.leads = worker is None
        self.folder = Path(worker["permissions"] if worker else tempfile.mkdtemp("-permissions"))
        # A file per process, so that a denial is laid at the door of the test that caused it.
        self.log = self.folder / (worker["workerid"] if worker else "main")
        self.log.touch()
        self.read = 0
        self.problems = []
        os.environ[LOG_VARIABLE] = str(self.log)

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node):
        node.workerinput["permissions"] = str(self.folder)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self, item):
        report = yield
        with self.log.open("rb") as log:
            log.seek(self.read)
            lines, newline, _unfinished = log.read().rpartition(b"\n")
        self.read += len(lines + newline)
        form = "{role} lacks {action} on {resource}"
        denied = "\n".join(sorted({form.format_map(one) for one in entries(lines, "denied")}))
        if denied and not item.get_closest_marker("denials"):
            if report.failed:
                report.sections.append(("missing permissions", denied))
            else:
                report.outcome, report.longrepr = "failed", f"Missing in template.yaml:\n{denied}"
        return report

    def pytest_sessionfinish(self, session):
        if not (self.leads and session.config.getoption("unused_permissions")):
            return
        logged = b"".join(log.read_bytes() for log in self.folder.iterdir())
        granted, used = (set(map(tuple, entries(logged, kind))) for kind in ("granted", "used"))
        self.problems = [
            f"{role}: {action} in statement {statement}"
            for role, statement, action in sorted(granted - used)
        ]
        if not granted:
            self.problems = ["No test deployed template.yaml, so nothing shows what is used."]
        if self.problems and session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter):
        if self.problems:
            terminalreporter.section("FAILED: permissions that no test used", red=True)
            terminalreporter.line("\n".join(self.problems))

    def pytest_unconfigure(self):
        if self.leads:
            shutil.rmtree(self.folder)
