"""The masters' CSRs, and what a lost instance leaves behind in Kubernetes."""

from dataclasses import dataclass

from requorum.model.base import Unknown
from requorum.model.certificates import (
    KUBELET_CLIENT,
    KUBELET_SERVING,
    PURPOSES,
    Csr,
    KubernetesView,
    etcd_csr_name,
)
from requorum.model.kubernetes_steps import ApproveCsr, DeleteCsr, DeleteNode, SignCsr
from requorum.planning.draft import Draft
from requorum.planning.guards import Doubt
from requorum.planning.guards.addresses import sightings
from requorum.planning.guards.csrs import is_spare, kubelet_of, why_leftover, why_not_a_members
from requorum.planning.guards.nodes import Orphaned, node_of, orphaned, owner_of
from requorum.planning.guards.signing import why_wrong_ca, witnesses
from requorum.planning.guards.validator import Identity, quoted
from requorum.planning.state import State

MAX_REASONS = 40
# No event announces a CSR, so a run stays for this long after a launch and after a registration.
_BOOT_SECONDS = 300
_SERVING_SECONDS = 30


@dataclass(frozen=True)
class _Claim:
    """What a fixed CSR name stands for."""

    etcd: str
    slot: str
    host: str
    purpose: str


def plan_kubernetes(draft: Draft) -> None:
    view = draft.seen.kubernetes
    if isinstance(view, Unknown):
        draft.caution(f"no CSR is approved and no Node deleted for now: {view.cause}")
    if not isinstance(view, KubernetesView):
        return
    domains = () if isinstance(draft.seen.domains, Unknown) else draft.seen.domains
    masters = {master.id: Identity.of(master, domains) for master in draft.masters()}
    claims = _claims(draft)
    reasons = []
    for csr in view.csrs:
        if claim := claims.get(csr.name):
            reason = _plan_member_csr(draft, csr, claim, masters)
        elif csr.state == "pending":
            reason = _plan_kubelet_csr(draft, view, csr, masters)
        else:
            continue
        if reason:
            reasons.append(f"CSR {quoted([csr.name])} stays pending: {reason}")
    for reason in reasons[:MAX_REASONS]:
        draft.caution(reason)
    if view.more_csrs or len(reasons) > MAX_REASONS:
        draft.caution("more CSRs stay pending than are listed here")
    _note_nodes(draft, view)
    _plan_nodes(draft, view)
    for who in masters.values():
        _await_kubelet(draft, view, who)


def _claims(state: State) -> dict[str, _Claim]:
    # Reversed, so that the first in the file wins where etcd clusters share their names.
    return {
        etcd_csr_name(purpose, spec.host_of(slot)): _Claim(etcd, slot, spec.host_of(slot), purpose)
        for etcd, spec in reversed(state.config.etcd.items())
        if spec.host and spec.tls != "none"
        for slot in state.config.slots
        for purpose in PURPOSES
    }


def _plan_member_csr(
    draft: Draft, csr: Csr, claim: _Claim, masters: dict[str, Identity]
) -> str | None:
    holder = draft.bound(claim.slot)
    who = masters.get(holder.id) if holder else None
    if because := why_leftover(draft, csr, who, masters):
        draft.step(DeleteCsr(because=because, name=csr.name, uid=csr.uid), "csr")
        return None
    if csr.state in ("issued", "closed"):
        return None
    if reason := why_not_a_members(csr, who, claim.slot, claim.host, claim.purpose):
        return reason
    assert who
    if not draft.give_way_to(why_wrong_ca(draft, claim.etcd)):
        step = SignCsr(
            because=f"{who.instance.id} holds slot {claim.slot}, and all that it names is its own",
            name=csr.name,
            uid=csr.uid,
            etcd=claim.etcd,
            live=witnesses(draft.view(claim.etcd), draft.record(claim.etcd).cluster_id),
            lifetime=draft.config.certificates.lifetime,
        )
        draft.step(step, "csr")
    return None


def _plan_kubelet_csr(
    draft: Draft, view: KubernetesView, csr: Csr, masters: dict[str, Identity]
) -> str | None:
    who = kubelet_of(draft, view, csr, masters)
    if isinstance(who, Doubt):
        return who.why
    instance_id = who.instance.id
    if any(node.name in who.node_names and orphaned(draft, node) for node in view.nodes):
        # The kubelet would take that Node over as it is deleted, and registers only once.
        draft.wait(f"a lost instance's Node has the name of {instance_id}", "slow", "csr")
        return None
    kind = "client" if csr.signer == KUBELET_CLIENT else "serving"
    because = f"it asks for the kubelet {kind} certificate of {instance_id}, and names only its own"
    draft.step(ApproveCsr(because=because, name=csr.name, uid=csr.uid), "csr")
    return None


def _note_nodes(draft: Draft, view: KubernetesView) -> None:
    """kubeadm sets no provider ID, but names a member after its Node."""
    if not draft.config.has_static_pods:
        return
    unowned = {node.name: node.uid for node in view.nodes if not node.provider_id}
    for etcd in draft.etcds:
        for member_id, instance_id in sightings(draft, etcd).items():
            member = draft.roster(etcd).members.get(member_id)
            if member and member.name in unowned:
                draft.set_instance(instance_id, node_uid=unowned[member.name])


def _plan_nodes(draft: Draft, view: KubernetesView) -> None:
    running = {master.private_name for master in draft.masters()}
    lost_names = {k.node_name for k in draft.instances.values() if k.gone_at is not None} - running
    for node in view.nodes:
        owner = owner_of(draft, node)
        if proof := orphaned(draft, node):
            _delete_node(draft, proof)
        elif node.name in running and owner not in (None, *draft.instances):
            # Its instance went while there was no ledger, so there is no proof to delete it on.
            text = f"Node {node.name} is {owner}'s, and blocks a master of that name"
            draft.caution(f"{text}; kubectl delete node {node.name}", alert=True)
        elif owner is None and node.name in lost_names:
            # Names follow addresses, which other instances get next.
            draft.caution(
                f"Node {node.name} may be a lost master's, but has no provider ID to tell"
            )
    if any(node.member_name for node in view.nodes) and not draft.distribution.nodes_name_members:
        draft.caution("the Nodes are k3s's or RKE2's; add distribution: k3s or rke2 to the file")


def _delete_node(draft: Draft, proof: Orphaned) -> None:
    node = proof.node
    # A successor of the same name may take the Node over, and write its own marks on it.
    version = node.version if node.member_name or not node.provider_id else ""
    draft.step(DeleteNode(because=proof.because, name=node.name, uid=node.uid, version=version))


def _await_kubelet(draft: Draft, view: KubernetesView, who: Identity) -> None:
    instance = who.instance
    if not draft.runs_api(instance.id) or is_spare(draft, instance.id):
        return
    if draft.passed(instance.launched_at, _BOOT_SECONDS) or draft.is_departing(instance.id):
        return
    if (node := node_of(draft, view, who)) is None:
        draft.wait(f"the kubelet of {instance.id} has not registered its Node", "slow", "csr")
    elif not draft.passed(node.created_at, _SERVING_SECONDS) and not any(
        csr.signer == KUBELET_SERVING and who.is_user(csr.username) for csr in view.csrs
    ):
        draft.wait(f"the kubelet of {instance.id} may ask for a serving certificate", "slow", "csr")
