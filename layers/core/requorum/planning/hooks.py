"""Launch hooks, and the terminate hooks of instances that hold no slot."""

from requorum.model.observation import Answer, Group
from requorum.model.steps import CompleteHook, Heartbeat, HookStep
from requorum.planning import claims, margin
from requorum.planning.dns import is_in_api_record
from requorum.planning.draft import Draft
from requorum.planning.seats import unseated

# Time for a snapshot and an alert before Auto Scaling's own limit ends the wait.
_BEFORE_THE_LIMIT = 120


def _group_with(draft: Draft, instance_id: str, hook: str) -> Group | None:
    for group in draft.groups.values():
        if instance_id in group.instances:
            return group if group.hook_limits is None or hook in group.hook_limits else None
    return None


def _hook_step(
    kind: type[HookStep], draft: Draft, instance_id: str, hook: str, because: str
) -> HookStep | None:
    if (group := _group_with(draft, instance_id, hook)) is None:
        return None
    step = kind(group=group.name, hook=hook, instance_id=instance_id, because=because)
    # The limit is at most a hundred heartbeat timeouts.
    return step.but(timeout=group.hook_limits[hook] / 100) if group.hook_limits else step


def release(draft: Draft, instance_id: str, hook: str, because: str) -> None:
    if step := _hook_step(CompleteHook, draft, instance_id, hook, because):
        draft.step(step)


def heartbeat(draft: Draft, instance_id: str, hook: str, because: str) -> None:
    if step := _hook_step(Heartbeat, draft, instance_id, hook, because):
        # Also in a partial repair, which keeps every other run from the lease.
        draft.steps.append(step)


def hold_limit(draft: Draft, instance_id: str, hook: str) -> float:
    group = _group_with(draft, instance_id, hook)
    limit = (group.hook_limits or {}).get(hook) if group else None
    return min(draft.timers.hook_hold, limit - _BEFORE_THE_LIMIT if limit else float("inf"))


def keep_every_hook(draft: Draft, because: str) -> None:
    """When nothing can be decided, nothing is let go."""
    hooks = draft.config.hooks
    for group in draft.groups.values():
        for instance_id, listed in group.instances.items():
            if listed.lifecycle.endswith(":Wait"):
                leaving = "Terminating" in listed.lifecycle
                heartbeat(draft, instance_id, hooks.terminate if leaving else hooks.launch, because)


def plan_hooks(draft: Draft) -> None:
    hooks = draft.config.hooks
    for group in draft.groups.values():
        for instance_id, listed in group.instances.items():
            if listed.lifecycle == "Pending:Wait":
                _plan_launch(draft, instance_id)
            elif not listed.lifecycle.endswith(":Wait") or draft.slot_of(instance_id):
                continue
            elif listed.lifecycle == "Warmed:Pending:Wait":
                # The state is the same on the way into the pool and on the way back to it.
                release(draft, instance_id, hooks.launch, "it is going to the warm pool")
                if instance_id in draft.instances:
                    _plan_unbound_exit(draft, instance_id)
            elif "Terminating" in listed.lifecycle:
                _plan_unbound_exit(draft, instance_id)


def _answers(draft: Draft, instance_id: str) -> bool:
    return any(isinstance(draft.view(e).probes.get(instance_id), Answer) for e in draft.config.etcd)


def _may_hide_a_member(draft: Draft, instance_id: str) -> bool:
    """Some member's instance is unknown, and only a closed port shows that it is not this one."""
    for etcd in draft.config.etcd:
        record = draft.record(etcd)
        untraced = record.cluster_id is None or any(s.untraced for s in record.seats.values())
        unplaced = unseated(draft, etcd) or claims.unlisted_slot(draft, etcd, instance_id)
        if (untraced or unplaced) and draft.may_listen(etcd, instance_id):
            return True
    return False


def _plan_launch(draft: Draft, instance_id: str) -> None:
    hook, slot = draft.config.hooks.launch, draft.slot_of(instance_id)
    if draft.is_gone(instance_id) or draft.is_departing(instance_id):
        release(draft, instance_id, hook, "it is going away")
    elif slot and draft.is_whole(slot):
        release(draft, instance_id, hook, "its member is a healthy voter")
    elif slot:
        if not draft.passed(draft.slots[slot].bound_at, hold_limit(draft, instance_id, hook)):
            heartbeat(draft, instance_id, hook, "its member is not a healthy voter yet")
    elif _is_undecided(draft, instance_id):
        heartbeat(draft, instance_id, hook, "it may still get a slot")
        draft.wait(f"it is not known yet whether {instance_id} is needed", "fast")
    else:
        release(draft, instance_id, hook, "it has no slot to wait for")


def _is_undecided(draft: Draft, instance_id: str) -> bool:
    found = draft.instance(instance_id)
    if not draft.runs_etcd(instance_id):
        return False
    vacancy = any(record.instance_id is None for record in draft.slots.values())
    unread = found is None or found.ip is None or draft.blind_since is not None
    return unread and (vacancy or not draft.slots)


def _plan_unbound_exit(draft: Draft, instance_id: str) -> None:
    hook, known = draft.config.hooks.terminate, draft.instances.get(instance_id)
    if known is None or not margin.is_hooked(draft, instance_id) or draft.is_gone(instance_id):
        release(draft, instance_id, hook, "it holds no slot")
        return
    draft.set_instance(instance_id, hooked_at=draft.since(known.hooked_at, True))
    since = draft.instances[instance_id].hooked_at
    suspect = _answers(draft, instance_id) or _may_hide_a_member(draft, instance_id)
    if suspect and not draft.passed(since, hold_limit(draft, instance_id, hook)):
        heartbeat(draft, instance_id, hook, "it may run a member that has no slot yet")
        draft.wait(f"{instance_id} may run a member that has no slot yet", "slow")
    elif is_in_api_record(draft, instance_id) and not draft.passed(since, draft.timers.drain_wait):
        heartbeat(draft, instance_id, hook, "it is in the API record")
        draft.wait(f"{instance_id} is still in the API record", "fast")
    else:
        release(draft, instance_id, hook, "it holds no slot")
