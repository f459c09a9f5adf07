"""Which CSRs are approved, which stay pending and why, and what is deleted."""

import pytest
from cryptography import x509
from hypothesis import given, settings
from hypothesis import strategies as st

from requorum.adapters.pki.signing import parse
from requorum.model.base import Unknown
from requorum.model.certificates import SIGNERS, Authority, Node, SigningRequest
from requorum.model.kubernetes_steps import ApproveCsr, DeleteCsr, DeleteNode, SignCsr
from requorum.planning.repair.kubernetes import MAX_REASONS, plan_kubernetes
from tests.unit.csr_world import (
    API,
    C2,
    CONFIG,
    HOST,
    LOST,
    NOW,
    SPARE,
    WORKER,
    A,
    bootstrap,
    client,
    draft_of,
    member,
    request,
    serving,
    user,
)


def planned(*csrs, **world):
    draft = draft_of(*csrs, **world)
    plan_kubernetes(draft)
    return draft


def steps(*csrs, **world):
    return [(type(step), step.uid) for step in planned(*csrs, **world).steps]


def node(of, **changes):
    made = Node(name=of.private_name, uid=f"node-{of.id}", provider_id=f"aws:///z/{of.id}")
    return made.but(**changes)


def subject(*organizations, hosts=()):
    return parse(request(user(C2), organizations, hosts))


FORGED = {
    "malformed": (serving(request=parse("junk")), "not one PEM"),
    "by a worker": (serving(by=WORKER), "filed it"),
    "by another master": (client(by=A), "filed it"),
    "by a user of that name": (serving(groups=()), "filed it"),
    "for a worker": (serving(WORKER), "not the node of one running master"),
    "for the lost instance": (serving(LOST), "not the node of one running master"),
    "for a spare": (serving(SPARE), "holds no slot"),
    "another's address": (serving(hosts=[C2.ip, A.ip]), "'10.0.0.1' is not i-c2's"),
    "a prefix of its address": (serving(hosts=[LOST.ip]), "is not i-c2's"),
    "loopback": (serving(hosts=["localhost"]), "is not i-c2's"),
    "a wildcard": (serving(hosts=["*.ec2.internal"]), "is not i-c2's"),
    "the slot's name": (serving(hosts=[HOST]), "is not i-c2's"),
    "a URI": (serving(hosts=[x509.UniformResourceIdentifier("spiffe://x")]), "other than DNS"),
    "no name": (serving(hosts=[]), "names no host"),
    "masters": (client(request=subject("system:nodes", "system:masters")), "organisation"),
    "client with a name": (client(request=subject("system:nodes", hosts=[C2.ip])), "no names"),
    "both ends": (serving(usages=("digital signature", "server auth", "client auth")), "usages"),
    "another signer": (client(signer="kubernetes.io/kube-apiserver-client"), "signer"),
    "a predecessor's": (serving(created_at=NOW - 3600), "before i-c2 started"),
    "serving by token": (
        serving(username="system:bootstrap:abcdef", groups=("system:bootstrappers",)),
        "filed it",
    ),
    "a worker's bootstrap": (bootstrap(username=user(WORKER)), "filed it"),
    "token for an old master": (bootstrap(A), "long after"),
    "etcd by a worker": (member(WORKER), "filed it"),
    "etcd by a spare": (member(SPARE), "filed it"),
    "etcd by another master": (member(A), "filed it"),
    "etcd for two slots": (member(hosts=[HOST, "etcd-a.example.com"]), "is not i-c2's"),
    "etcd for nobody": (member(hosts=[]), "does not name"),
    "etcd as a CA": (member(usages=("cert sign", "server auth")), "usages"),
    "etcd misnamed": (member(name="mine"), "not named"),
}


@pytest.mark.parametrize(("forged", "reason"), FORGED.values(), ids=FORGED)
def test_a_forged_csr_gets_a_reason_and_blocks_nothing(forged, reason):
    real = serving()
    draft = planned(forged, real)
    assert [step.uid for step in draft.steps] == [real.uid]
    (caution,) = draft.cautions
    assert forged.name in caution.text and reason in caution.text


@pytest.mark.parametrize(
    "csr",
    [
        client(groups=("system:bootstrappers",)),
        bootstrap(),
        client(A),
        serving(A),
        serving(API),
        serving(usages=("key encipherment", "server auth", "digital signature")),
        serving(hosts=["EC2-192-0-2-30.compute-1.amazonaws.com", "10.0.1.30", "2001:db8::30"]),
    ],
    ids=["own bootstrap", "token", "client renewal", "serving renewal", "API only", "RSA", "names"],
)
def test_a_masters_own_csr_is_approved_once(csr):
    assert steps(csr) == [(ApproveCsr, csr.uid)]
    assert steps(csr.but(state="approved")) == []


def test_names_under_the_dhcp_domains_are_the_instances_and_no_others():
    def approved(domain, domains=("Corp.Example. lab.example",)):
        return bool(steps(serving(hosts=[f"ip-10-0-0-30.{domain}"]), domains=domains))

    assert approved("corp.example") and approved("lab.example")
    assert not approved("other.example") and not approved("corp.example.evil.test")
    assert not approved("corp.example", Unknown(cause="throttled"))


def test_a_csr_waits_until_its_instance_is_bound_except_where_nothing_binds():
    early = serving()
    assert steps(early, member(), holder=None) == []
    for mode in ("remove-only", "volume-guard"):
        assert steps(early, holder=None, config=CONFIG.but(mode=mode)) == [(ApproveCsr, early.uid)]


def test_a_shared_token_counts_only_alone_and_before_the_node_exists():
    own = client()
    assert steps(bootstrap(), bootstrap()) == []
    assert steps(bootstrap(), own) == [(ApproveCsr, own.uid)]
    assert steps(bootstrap(), bootstrap(state="issued")) == []
    assert steps(bootstrap(), nodes=[node(C2)]) == []
    assert steps(bootstrap(), bootstrap(state="closed"), bootstrap(created_at=NOW - 999))


@pytest.mark.parametrize("state", ["pending", "approved"])
def test_an_etcd_csr_is_signed_only_by_the_right_ca(state):
    csr = member(state=state)
    assert steps(csr) == [(SignCsr, csr.uid)]
    held = planned(csr, authority=Authority(expires=NOW * 2, problem="another CA"))
    assert (held.steps, [hold.code for hold in held.holds]) == ([], ["ca-mismatch"])


def test_a_leftover_csr_is_deleted_even_if_the_replacement_has_the_same_name():
    old = member(LOST, state="issued", created_at=NOW - 3600)
    twin = LOST.but(id="i-twin", launched_at=NOW - 60)
    for holder in (None, C2, twin):
        assert steps(old, holder=holder) == [(DeleteCsr, old.uid)]
    assert steps(old.but(created_at=NOW - 5), holder=twin) == []
    assert steps(member(state="issued")) == []


@pytest.mark.parametrize("domains", [(), Unknown(cause="throttled")])
def test_a_csr_is_no_leftover_because_its_nodes_domain_was_not_read(domains):
    twin = LOST.but(id="i-twin", launched_at=NOW - 60)
    name = f"system:node:{twin.private_name.partition('.')[0]}.corp.example"
    assert steps(member(twin, username=name, state="issued"), holder=twin, domains=domains) == []


def test_a_kubelet_gets_its_certificate_only_once_the_lost_node_of_its_name_is_gone():
    asked, old = client(), node(LOST, name=C2.private_name)
    assert steps(asked, nodes=[old]) == [(DeleteNode, old.uid)]
    assert steps(asked, nodes=[node(LOST)]) == [(ApproveCsr, asked.uid), (DeleteNode, old.uid)]


def test_only_the_node_with_the_lost_provider_id_is_deleted():
    reused = node(WORKER, name=LOST.private_name)
    lookalike = node(C2, provider_id="aws:///z/x-i-c")
    assert steps(nodes=[node(A), reused, lookalike, node(LOST)]) == [(DeleteNode, "node-i-c")]
    assert steps(nodes=[node(LOST)], only=["csr"]) == []
    nameless = planned(nodes=[node(LOST, provider_id="")])
    assert not nameless.steps and "no provider ID" in nameless.cautions[0].text


def test_a_run_stays_for_a_new_masters_kubelet_and_no_longer():
    nodes = [node(API), node(C2, created_at=NOW - 5)]
    assert ["not registered" in wait.text for wait in planned(nodes=nodes[:1]).waits] == [True]
    assert ["serving" in wait.text for wait in planned(nodes=nodes).waits] == [True]
    assert planned(serving(state="issued"), nodes=nodes).waits == []


def test_an_unreadable_kubernetes_is_said_and_holds_nothing_up():
    draft = planned(kubernetes=Unknown(cause="401 Unauthorized"))
    assert "401" in draft.cautions[0].text and not draft.steps + draft.waits + draft.holds


def test_reasons_are_bounded_and_printable():
    junk = [serving(WORKER, name="\x1b[2J\n" + "x" * 5000) for _ in range(200)]
    cautions = planned(*junk).cautions
    assert len(cautions) == MAX_REASONS + 1
    assert all(each.text.isprintable() and len(each.text) < 300 for each in cautions)


def some(*values):
    return st.lists(st.sampled_from(values) | st.text(max_size=8), max_size=3).map(tuple)


USERS = [user(each) for each in (C2, A, SPARE, WORKER, LOST)]
FIELDS = {
    "username": st.sampled_from([*USERS, "admin", "system:node:"]) | st.text(max_size=8),
    "signer": st.sampled_from([*SIGNERS, "example.com/x"]),
    "groups": some("system:nodes", "system:bootstrappers"),
    "usages": some("digital signature", "server auth", "client auth", "cert sign"),
    "created_at": st.sampled_from([NOW, NOW - 3600]),
}
REQUEST_FIELDS = {
    "problem": st.just("it is malformed"),
    "common_names": some(*USERS, HOST, "root"),
    "organizations": some("system:nodes", "system:masters"),
    "dns_names": some(HOST, C2.private_name, A.private_name, "etcd-a.example.com"),
    "addresses": some(C2.ip, A.ip, "127.0.0.1"),
}


def changes(fields):
    one = st.one_of([st.tuples(st.just(name), values) for name, values in fields.items()])
    return st.lists(one, max_size=2).map(dict)


@settings(max_examples=500, deadline=None)
@given(st.sampled_from([serving(), client(), member()]), changes(FIELDS), changes(REQUEST_FIELDS))
@pytest.mark.slow
def test_whatever_is_approved_belongs_to_one_slots_holder(real, outer, inner):
    csr = real.but(**outer, request=real.request.but(**inner))
    draft = planned(csr)
    assert draft.steps or draft.cautions
    if not any(isinstance(step, ApproveCsr | SignCsr) for step in draft.steps):
        return
    asked: SigningRequest = csr.request
    for_etcd = isinstance(draft.steps[0], SignCsr)
    owner = A if asked.common_names == (user(A),) and not for_etcd else C2
    by_token = "system:bootstrappers" in csr.groups and csr.username not in USERS
    assert asked.problem is None and csr.created_at >= owner.launched_at
    assert csr.username == user(owner) or (by_token and not asked.dns_names + asked.addresses)
    assert asked.common_names in ([(HOST,), (real.name,)] if for_etcd else [(user(owner),)])
    assert asked.organizations in (
        [(), ("system:etcd-peers",)] if for_etcd else [("system:nodes",)]
    )
    own = {owner.ip, owner.private_name, *[HOST] * for_etcd}
    assert {*asked.dns_names, *asked.addresses} <= own
    assert "cert sign" not in csr.usages
