import pytest

from requorum.model.errors import Conflict, Unavailable
from requorum.model.mail import DutyReport
from tests.simulation.model.pki import request_for
from tests.simulation.model.world import World

SRV = "_etcd-server-ssl-main._tcp.prod.internal"


def test_a_busy_zone_is_retried_and_a_and_srv_change_in_one_batch():
    world = World.healthy()
    world.dns.put(SRV, "SRV", world.dns.values(SRV, "SRV")[:2])
    world.event_loss = 1
    world.inject("fail", "dns.Change", error=Unavailable("PriorRequestNotComplete"))
    world.inject("fail", "dns.Change", error=Unavailable("Throttling"))
    world.terminate("c")
    world.run(4)
    world.wake()
    world.run_until_healthy(within=20)
    world.run(200)
    assert len(world.steps("dns.")) == 3


def test_sweeps_of_a_crowded_zone_change_nothing_and_come_round_to_every_record():
    world = World.healthy()
    world.dns.crowded, ledger = True, world.ledger
    world.run(300)
    assert (world.steps("dns."), world.ledger) == ([], ledger)
    right = dict(world.dns.records)
    for name, kind in right:
        world.dns.records[name, kind] = right[name, kind].but(ttl=999)
        world.run(60 * len(right) + 10)
        assert world.dns.records == right


def test_a_loss_that_only_a_sweep_finds_is_repaired_on_all_records_of_a_crowded_zone():
    world = World.healthy()
    world.dns.crowded, world.event_loss = True, 1
    world.terminate("c")
    world.run_until_healthy(within=90)
    assert len(world.steps("dns.")) == 1


def test_a_name_in_another_case_is_the_same_name():
    world = World.healthy()
    world.configure_etcd(host="Main-{slot}.Prod.Internal.", srv=[SRV.upper()])
    world.run(130)
    assert world.passes
    assert not world.steps()


def test_an_edit_at_the_same_moment_fails_the_swap_and_is_read_again():
    world = World.healthy()
    right = world.dns.values(SRV, "SRV")
    world.dns.put(SRV, "SRV", right[:2])
    world.inject("meanwhile", "dns.Change", action=lambda: world.dns.put(SRV, "SRV", right[:1]))
    world.wake()
    world.run_until_healthy(within=10)
    assert len(world.steps("dns.")) == 2


@pytest.mark.parametrize("lose_volume", [False, True])
def test_a_replacement_outlasts_resolvers_that_serve_the_old_address(lose_volume):
    world = World.healthy()
    world.dns.cache_time = 60
    world.terminate("c", lose_volume=lose_volume)
    world.run_until_healthy(within=150)
    assert len(world.machines) == 4
    assert len(world.steps("etcd.Add")) == lose_volume


def states(world, names):
    return [world.kubernetes.csrs[name].state for name in names]


def test_only_the_replacements_csr_is_approved_and_each_other_gets_a_reason():
    world = World.healthy(kubernetes=True)
    api, other = world.kubernetes, world.ec2.instances[world.instance_id("a")]
    world.terminate("c")
    world.run(2)
    forgeries = {
        "malformed": {"problem": "it is not PEM"},
        "by-a-worker": {"username": "system:node:worker"},
        "by-another-master": {"username": f"system:node:{other.private_name}"},
        "foreign-name": {"dns_names": ("kubernetes.default",)},
        "foreign-address": {"addresses": (other.ip,)},
        "administrator": {"organizations": ("system:nodes", "system:masters")},
    }
    for name, changes in forgeries.items():
        api.file_serving(world.instance_id("c"), name, forged=True, **changes)
    world.run_until_healthy()
    assert set(states(world, forgeries)) == {"pending"}
    for name in forgeries:
        assert any(f"'{name}' stays pending: " in each.text for each in world.entries("warning"))


def test_every_name_and_address_that_ec2_lists_for_the_instance_is_approved():
    world = World.healthy(kubernetes=True)
    own = world.ec2.instances[world.instance_id("c")]
    public = "ec2-192-0-2-1.compute.amazonaws.com"
    addresses = (own.ip, "10.0.9.9", "2001:DB8:0:0::1")
    world.ec2.instances.change(own.id, names=(*own.names, public), addresses=addresses)
    asked = {"dns_names": (public,), "addresses": ("10.0.9.9", "2001:db8::1")}
    world.kubernetes.file_serving(own.id, "renewal", **asked)
    world.run(70)
    assert states(world, ["renewal"]) == ["issued"]


def test_names_under_the_dhcp_domains_and_no_other_are_the_instances():
    world = World.healthy(kubernetes=True)
    world.ec2.domains = ("Corp.Example. lab.example",)
    own = world.ec2.instances[world.instance_id("c")]
    domains = ("corp.example", "lab.example", "evil.example")
    for domain in domains:
        node = f"{own.private_name.partition('.')[0]}.{domain}"
        world.kubernetes.file_serving(own.id, domain, node=node, forged="evil" in domain)
    world.run(70)
    assert states(world, domains) == ["issued", "issued", "pending"]


def test_a_csr_that_comes_before_its_instance_has_a_slot_is_approved_later():
    world = World.healthy(kubernetes=True)
    world.scaling.groups.change("masters", desired=4)
    spare = world.scaling.launch("masters", world.zone("c"))
    world.run(130)
    assert states(world, [f"client-{spare}"]) == ["pending"]
    world.scaling.groups.change("masters", desired=3)
    world.terminate("c")
    world.run_until_healthy()
    assert states(world, [f"client-{spare}"]) == ["issued"]


def test_an_approval_that_meets_a_conflict_is_retried():
    world = World.healthy(kubernetes=True)
    fault = world.inject("fail", "kubernetes.Approve", times=2, error=Conflict("409"))
    world.terminate("c")
    world.run_until_healthy(within=50)
    assert fault.struck == 2


def test_etcd_is_repaired_while_kubernetes_is_down():
    world = World.healthy(kubernetes=True)
    world.kubernetes.is_down = True
    world.terminate("c", lose_volume=True)
    world.run_until(lambda: world.process("c") and world.process("c").serves, within=20)
    world.kubernetes.is_down = False
    world.run_until_healthy()


@pytest.mark.parametrize("thief", ["spare", "master"])
def test_no_other_instance_gets_a_slots_certificate(thief):
    world = World.healthy()
    world.scaling.resize("masters", 4)
    world.run(10)
    instance_id = list(world.machines)[-1] if thief == "spare" else world.instance_id("a")
    world.agents[instance_id].kill()
    asked = request_for("main-c.prod.internal", [world.machines[instance_id].ip], "stolen")
    duties = {"main": DutyReport(action="inspect", slot="c", requests={"peer": asked})}
    world.table.post(instance_id, report=world.table.boxes[instance_id].report.but(duties=duties))
    world.run(130)
    assert not world.steps("store.write_grant")
    assert any(instance_id in each.text for each in world.entries("warning"))
