"""When the agent polls and reports, and what it does with mail that it cannot use."""

from dataclasses import replace
from pathlib import Path

import pytest

from requorum.model.errors import Unavailable
from requorum.model.mail import MAX_REPORT_BYTES, Assignment, Duty, Mailbox
from requorum_agent import wiring
from requorum_agent.agent import Agent
from tests.adapters.agent.rig import FolderHost


class Desk:
    def __init__(self, root):
        self.now, self.mailbox, self.reports, self.down = 1000.0, Mailbox(), [], False
        self.host = FolderHost(root, "i-a", Path("/no/etcd"))
        self.ports = replace(wiring.ports(self.host, self, None), now=lambda: self.now)
        self.agent = Agent(self.ports)

    def read(self):
        if self.down:
            raise Unavailable("no route")
        return self.mailbox

    def send(self, report):
        self.read()
        self.reports.append(report)

    def assign(self, **fields):
        usual = {"cluster": "c", "instance_id": "i-a", "generation": 1, "duties": {}}
        self.mailbox = Mailbox(assignment=Assignment(**usual | fields))

    def pauses(self, seconds):
        pauses, end = [], self.now + seconds
        while self.now < end:
            pauses.append(self.agent.tick())
            self.now += pauses[-1]
        return pauses


@pytest.fixture
def desk(tmp_path):
    return Desk(tmp_path)


def test_it_polls_quickly_only_while_something_is_expected(desk):
    assert max(desk.pauses(100)) <= 0.5
    assert desk.pauses(100)[-1] == 4

    desk.assign(attentive=True)
    pauses = desk.pauses(300)
    assert (pauses[0], pauses[-1]) == (0.03, 0.5)

    desk.assign(generation=2)
    assert desk.pauses(100)[-1] == 4


def test_it_reports_on_a_change_and_at_least_once_a_minute(desk):
    desk.pauses(200)
    desk.assign(generation=5)
    desk.pauses(1)

    assert [report.generation for report in desk.reports] == [0, 0, 0, 0, 0, 5]


def test_a_report_that_could_not_be_sent_is_sent_later(desk):
    desk.down = True
    desk.pauses(5)
    desk.down = False
    desk.agent.tick()
    assert len(desk.reports) == 1


@pytest.mark.parametrize(
    "fields", [{"instance_id": "i-b"}, {"duties": {"../etc": Duty(action="inspect", host="h")}}]
)
def test_an_assignment_that_cannot_be_meant_is_not_confirmed(desk, tmp_path, fields):
    desk.assign(**fields)
    desk.pauses(1)
    assert desk.reports == []
    assert not (tmp_path / "etc").exists()


def test_a_duty_that_lacks_a_field_names_it(desk):
    desk.assign(duties={"main": Duty(action="resume", host="h", volume_id="vol-1")})
    desk.agent.tick()
    assert desk.reports[-1].duties["main"].error == "the resume duty has no member_id"


def test_a_damaged_memory_stops_everything(desk):
    desk.host.state_folder.mkdir()
    (desk.host.state_folder / "memory.json").write_text("{")
    desk.assign()
    desk.agent.tick()
    assert desk.reports == []


def test_an_image_of_a_master_does_not_inherit_its_generation(desk):
    desk.assign(generation=9)
    desk.agent.tick()
    desk.host.instance_id = "i-b"
    desk.assign(instance_id="i-b")

    Agent(desk.ports).tick()

    assert (desk.reports[-1].instance_id, desk.reports[-1].generation) == ("i-b", 1)


def test_a_report_stays_within_the_limit(desk):
    addresses = tuple(f"2001:db8::{number:x}" for number in range(200))
    duty = Duty(action="inspect", host="h", addresses=addresses, metrics_port=1)
    desk.assign(duties={f"e{number}": duty for number in range(8)})

    desk.agent.tick()

    assert len(desk.reports[-1].model_dump_json()) <= MAX_REPORT_BYTES
    assert desk.reports[-1].duties["e0"].requests
    assert not desk.reports[-1].duties["e7"].requests
