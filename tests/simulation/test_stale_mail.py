"""Whatever an assignment says, the agent's own checks keep it harmless."""

import pytest

from requorum_agent.ports import Memory
from tests.simulation.model.world import World


class Master:
    """One master of a paused cluster, whose mail the test writes."""

    def __init__(self, slot="c"):
        self.world = world = World.healthy()
        world.pause()
        self.slot, self.instance_id = slot, world.instance_id(slot)
        self.agent = world.agents[self.instance_id]
        self.disk = world.ec2.disks[world.volume_id(slot)]
        self.log = self.disk.log

    def earlier(self, action):
        sent = (box.assignment for _, box in self.agent.earlier_mail if box.assignment)
        return next(each for each in sent if each.duties["main"].action == action)

    def deliver(self, like, *, newer=True, **changes):
        old, stored = self.earlier(like), self.world.table.boxes[self.instance_id].assignment
        duties = {"main": old.duties["main"].but(**changes)}
        generation = stored.generation + 1 if newer else old.generation
        self.world.table.post(
            self.instance_id, assignment=old.but(generation=generation, duties=duties)
        )
        self.agent.start()
        self.world.run(30)

    def shut_down(self):
        self.world.promises.blow()
        self.world.machines[self.instance_id].stop("main")

    def take_the_data_away(self):
        self.shut_down()
        self.disk.log = None

    def with_a_new_learner(self):
        """Its member is removed, and a learner is added in its place. Returns the learner's ID."""
        self.shut_down()
        self.world.remove_by_hand(self.log.member_id)
        self.world.run(6)
        raft = self.world.rafts["main"]
        raft.add_learner(raft.leader(), self.world.config.etcd["main"].peer_url(self.slot))
        return self.world.member_ids()[self.slot]

    @property
    def runs(self):
        return self.world.process(self.slot) is not None


def test_an_older_generation_is_ignored():
    master = Master()
    master.deliver("inspect", newer=False, action="stop")
    assert master.runs


def test_the_member_that_a_join_names_is_never_set_aside():
    master = Master()
    master.shut_down()
    master.deliver("join", set_aside=master.log.member_id)
    assert (master.runs, master.disk.log, master.disk.aside) == (True, master.log, [])


def test_a_blank_start_needs_peers_that_list_an_unstarted_learner():
    master = Master()
    master.take_the_data_away()
    master.agent.memory = Memory()
    master.deliver("join")
    assert master.disk.log is None


def test_a_reboot_never_bootstraps_again():
    master = Master("a")
    master.take_the_data_away()
    master.world.reboot("a")
    master.deliver("bootstrap")
    assert master.disk.log is None


@pytest.mark.parametrize("named", [False, True])
def test_a_join_sets_aside_only_the_data_that_it_names(named):
    master = Master()
    learner = master.with_a_new_learner()
    master.deliver("join", member_id=learner, set_aside=master.log.member_id if named else "abc")
    assert (master.runs, master.disk.aside) == (named, [master.log] * named)


def test_a_join_never_sets_aside_a_member_that_is_still_listed():
    master = Master()
    learner = master.with_a_new_learner()
    master.disk.log = theirs = master.world.process("b").log.copy()
    master.deliver("join", member_id=learner, set_aside=theirs.member_id)
    assert master.disk.log is theirs


def test_a_resume_starts_no_other_clusters_data():
    master = Master()
    master.take_the_data_away()
    master.disk.log = master.log.copy()
    master.disk.log.cluster_id, master.disk.log.is_copy = "abc", False
    master.deliver("resume")
    assert not master.runs


def test_a_blank_disk_is_formatted_only_when_the_assignment_allows_it():
    master = Master()
    learner = master.with_a_new_learner()
    master.world.machines[master.instance_id].unmount("main")
    master.disk.log, master.disk.formatted = None, False
    master.deliver("join", member_id=learner, may_format=False)
    assert not master.disk.formatted
