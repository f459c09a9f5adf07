"""The layer that `make build` leaves. Tests run on one architecture, and Lambda on either."""

from pathlib import Path

import pytest

# `make check` builds nothing, so this runs with the other tests that need the build.
pytestmark = pytest.mark.servers

LAYER = Path(__file__).parents[2] / ".aws-sam/build/CoreLayer/python"
ELF_MACHINES = {62: "x86_64", 183: "aarch64"}


def machine_of(library):
    with library.open("rb") as file:
        return ELF_MACHINES[int.from_bytes(file.read(20)[18:], "little")]


def test_every_native_module_has_a_twin_for_the_other_architecture():
    found = {machine: set() for machine in ELF_MACHINES.values()}
    for library in LAYER.rglob("*.so*"):
        machine = machine_of(library)
        found[machine].add(str(library.relative_to(LAYER)).replace(machine, "{machine}"))
    assert found["x86_64"], f"{LAYER} holds no native module; run `make build`"
    assert found["aarch64"] == found["x86_64"]
