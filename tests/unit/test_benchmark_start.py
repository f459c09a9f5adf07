"""`make bench` is too long for the suite, so at least its start is tried."""

import subprocess
import sys
from pathlib import Path


def test_the_command_loads_with_none_of_the_variables_that_the_tests_set():
    command = [sys.executable, "-m", "benchmarks", "nothing"]
    root = Path(__file__).parents[2]
    done = subprocess.run(command, cwd=root, env={}, capture_output=True, text=True, check=False)
    assert "there is no benchmark nothing" in done.stderr
