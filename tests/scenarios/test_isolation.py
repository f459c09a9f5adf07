"""The ground that every other scenario stands on."""

import os
import signal
import socket
import sys
from contextlib import closing
from pathlib import Path

import pytest
from pyroute2 import IPRoute

from requorum_sandbox import namespaces, network
from requorum_sandbox.dns import Resolver
from requorum_sandbox.hardware import Hardware
from requorum_sandbox.machines import Instance
from requorum_sandbox.waiting import wait_for


@pytest.fixture
def hardware(tmp_path):
    namespaces.require_isolation()
    with (
        closing(network.Network()) as wires,
        closing(Hardware(tmp_path, wires, on_boot=lambda machine: None)) as hardware,
    ):
        yield hardware


def boot(hardware, number):
    address = f"198.18.{number}.10"
    hardware.boot(Instance(f"i-{number}", "zone", address, "name", None, {}, "", {}))
    return hardware.machines[f"i-{number}"]


def reaches(caller, callee):
    with namespaces.inside(callee.namespace):
        listener = socket.create_server((callee.address, 0))
    with listener, namespaces.inside(caller.namespace):
        try:
            socket.create_connection(listener.getsockname(), timeout=1).close()
        except OSError:
            return False
        return True


def test_there_is_no_route_out(hardware):
    with IPRoute() as routes:
        destinations = [route.get("dst") for route in routes.get_routes(socket.AF_INET, table=254)]
    assert destinations == [str(network.VPC.network_address)]


def test_a_cut_works_both_ways_and_only_for_its_party(hardware):
    a, b = boot(hardware, 1).link, boot(hardware, 2).link
    with closing(network.Link(hardware.network, network.OBSERVER)) as client:
        a.cut("peers")
        assert (reaches(a, b), reaches(b, a), reaches(client, a)) == (False, False, True)
        a.heal()
        assert reaches(a, b)


def test_names_come_from_the_resolver_and_can_be_stale(hardware):
    zone = {("etcd-a.example.com", "A"): (10, ["198.18.1.10"])}
    with closing(Resolver(lambda *question: zone.get(question))) as resolver:
        with resolver.stale("etcd-a.example.com"):
            zone["etcd-a.example.com", "A"] = (10, ["198.18.1.11"])
            assert socket.gethostbyname("etcd-a.example.com") == "198.18.1.10"
        assert socket.gethostbyname("Etcd-A.example.com") == "198.18.1.11"
        with pytest.raises(socket.gaierror):
            socket.gethostbyname("etcd-b.example.com")


def test_a_program_is_restarted_until_the_power_goes(hardware):
    machine = boot(hardware, 1)
    machine.start("nap", lambda: [sys.executable, "-c", "import time; time.sleep(600)"])
    first = machine.pid("nap")
    os.kill(first, signal.SIGKILL)
    wait_for(lambda: machine.pid("nap") not in (None, first), "a restart")
    second = machine.pid("nap")
    hardware.power_off(machine.id)
    assert not Path(f"/proc/{second}").exists()


def test_a_copy_keeps_what_the_volume_held_at_the_time(hardware):
    machine = boot(hardware, 1)
    hardware.create_volume("vol-1", None)
    hardware.attach("vol-1", machine.id, "/dev/sdf")
    (machine.devices / "vol-1" / "file").write_text("then")
    hardware.snapshot_volume("vol-1", "snap-1")
    (machine.devices / "vol-1" / "file").write_text("now")
    hardware.create_volume("vol-2", "snap-1")
    assert (hardware.disks.path("vol-2") / "file").read_text() == "then"
