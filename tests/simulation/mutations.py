"""The safety guards of the planner, the workflow and the agent, and patches that take them out.

Each patch is made on a copy of the source. `test` names the tests that must then fail.
"""

from typing import NamedTuple


class Mutation(NamedTuple):
    guard: str
    test: str
    # Each is a file, text that is in it once, and the text to put there instead.
    edits: tuple[tuple[str, str, str], ...]


MUTATIONS = []


def guard(name, test, *edits):
    MUTATIONS.append(Mutation(name, test, edits))


def planning(module, old, new):
    return f"requorum/planning/{module}.py", old, new


def workflow(module, old, new):
    return f"requorum/workflows/{module}.py", old, new


def agent(module, old, new):
    return f"requorum_agent/{module}.py", old, new


def never(where, module, condition):
    return where(module, condition, "False")


guard(
    "a stopped instance is not gone",
    "an_instance_that_restarts",
    planning("instances", "if found.is_ending:", "if found.state not in ('running', 'pending'):"),
)
guard(
    "an instance that its group lists is not gone",
    "an_instance_that_ec2_omits",
    never(planning, "instances", "draft.listing(instance_id) or _answers(draft, instance_id)"),
)
guard(
    "a forgotten instance is gone only after minutes",
    "an_instance_that_ec2_has_forgotten",
    planning("instances", "draft.passed(since, draft.timers.forget_after)", "True"),
)
guard(
    "a failed read is unknown, not empty",
    "a_read_that_fails_for_long",
    workflow("observe", "        return Unknown(cause=str(error))", "        return {}"),
)
guard(
    "an unread volume is not lost",
    "a_read_that_fails_for_long",
    planning("ways", "isinstance(draft.seen.volumes, Unknown) or seat.volume_id", "seat.volume_id"),
)
guard(
    "an unreadable ledger holds",
    "an_unreadable_ledger_holds",
    never(planning, "planner", "isinstance(stored, Unknown)"),
)
guard(
    "adoption needs a quorum that agrees",
    "an_absent_ledger_is_not_rebuilt",
    never(planning, "adoption", "len(witnesses & voters) < quorum(len(voters))"),
)
guard(
    "a member whose removal was sent is never resumed",
    "a_removal_that_timed_out_is_confirmed",
    planning("ways", "if seat.removing or (seat.discard", "if (seat.discard"),
    planning("assignments", "    if seat.removing:\n        return None\n", ""),
    planning("volumes", "or bool(seat.removing) ", ""),
)
guard(
    "a copy's inherited tags do not count",
    "a_copy_is_not_taken_for_its_source",
    ("requorum/model/observation.py", "self.tags.get(tags.VOLUME_ID) == self.id", "True"),
)
guard(
    "a volume that is still held is waited for",
    "a_volume_that_is_held_for_minutes",
    planning("ways", "draft.passed(record.bound_at, draft.timers.volume_wait)", "True"),
)
guard(
    "a volume never crosses zones",
    "a_replacement_in_another_zone",
    never(planning, "volumes", "volume.zone != instance.zone"),
)
guard(
    "another cluster's volume is rejected",
    "another_clusters_volume_is_rejected",
    never(
        planning,
        "volumes",
        "data.cluster_id not in (None, record.cluster_id, *record.former_clusters)",
    ),
)
guard("policy refuse holds", "policy_refuse", never(planning, "volumes", 'spec.policy == "refuse"'))
guard(
    "retired data is not used again",
    "a_returning_slot",
    planning("volumes", 'not in ("rejected", "retired")', '!= "rejected"'),
)
guard(
    "a dead learner is not promoted",
    "a_learner_that_has_died",
    planning(
        "membership",
        "roster.answer_of(seat.member_id), ",
        "roster.answer_of(seat.member_id) or roster.answer_of(roster.leader), ",
    ),
)
guard(
    "no add while a voter is down",
    "no_learner_is_asked_for",
    never(planning, "membership", "not roster.all_healthy"),
)
guard(
    "replacements have a budget",
    "replacements_that_keep_dying",
    never(planning, "slots", "record.attempts >= draft.timers.retry_budget"),
)
guard(
    "a warm instance gets no slot",
    "a_warm_instance_gets_nothing",
    planning("slots", '("Pending", "InService")', '("Pending", "InService", "Warmed")'),
    planning("instances", ' and not listed.lifecycle.startswith("Warmed")', ""),
    planning("draft", '("Terminat", "Warmed")', '"Terminat"'),
)
guard(
    "a launch hook waits for a healthy voter",
    "a_launch_hook_is_held",
    planning("hooks", "slot and draft.is_whole(slot)", "slot"),
)
guard(
    "an unseen instance may run a member",
    "a_hook_is_held_for_an_unseen_instance",
    planning("hooks", " or _may_hide_a_member(draft, instance_id)", ""),
)
guard(
    "a serving voter goes only when every other slot is whole",
    "three_terminate_hooks or a_terminate_hook_is_held",
    planning(
        "margin",
        "    for other, record in draft.slots.items():\n",
        "    return\n    for other, record in ():\n",
    ),
)
guard(
    "fencing needs the peers to miss the member too",
    "nobody_is_fenced",
    planning("fencing", "seat.member_id not in heard", "True"),
)
guard(
    "fencing takes one instance at most",
    "nobody_is_fenced",
    never(planning, "fencing", "margin.why_needed(draft, slot)"),
)
guard(
    "an operator's replace keeps quorum",
    "a_replace_that_would_cost_quorum",
    planning("requests", "refusal := _why_not_replace(", "refusal := None and _why_not_replace("),
)
guard(
    "a restore waits until every old member is stopped",
    "an_old_master_runs_out_of_reach",
    planning("recovery", "return not unconfirmed", "return True"),
)
guard(
    "a restore takes the most advanced survivor",
    "the_most_advanced_of_several_survivors",
    planning("recovery", "max(read, ", "min(read, "),
)
guard(
    "a survivor is preferred to an older snapshot",
    "starts_from_the_survivor",
    planning("proposal", "not left or (settled and ahead)", "True"),
)
guard(
    "a request to recover fits only the state that was shown",
    "a_rollback_that_is_asked_for_again",
    never(planning, "recovery", "proposal.basis != request.basis"),
)
guard(
    "a recovery needs an operator or an opt-in",
    "recovery_waits_to_be_asked",
    planning("recovery", 'draft.config.recovery == "automatic"', "True"),
    workflow("observe", 'recovery == "automatic"', "recovery"),
)
guard(
    "automatic recovery needs a majority gone",
    "automatic_recovery_waits",
    never(planning, "recovery", "len(missing) < quorum(len(voters))"),
    planning("recovery", "len(proved) >= quorum(len(voters))", "True"),
)
guard(
    "bootstrap refuses where anything is left",
    "bootstrap_is_refused",
    planning("bootstrap", "def _objection(", "def _objection(*_):\n    return\n\n\ndef _unused("),
)
guard(
    "a certificate names only what is its instance's",
    "only_the_replacements_csr",
    planning("validator", "if foreign else None", "if False else None"),
)
guard(
    "a CSR comes from its own node",
    "only_the_replacements_csr",
    never(planning, "validator", "not (by_itself or (is_client and is_shared_bootstrap(csr)))"),
)
guard(
    "a CSR claims no other group",
    "only_the_replacements_csr",
    never(planning, "validator", "request.organizations != (NODES,)"),
)
guard(
    "an agent's request is validated",
    "no_other_instance_gets_a_slots_certificate",
    planning(
        "certificates",
        "reason := check_member_request(",
        "reason := None and check_member_request(",
    ),
)
guard(
    "a CA that the members do not trust signs nothing",
    "a_ca_that_the_members_do_not_trust",
    planning("certificates", "not unanswered or hold_for_ca(draft, etcd)", "not unanswered"),
)
guard(
    "only a lost instance's Node is deleted",
    "an_instance_that_restarts",
    planning(
        "kubernetes", "draft.is_gone(node.instance_id)", "not draft.is_running(node.instance_id)"
    ),
)
guard(
    "every step is fenced",
    "no_step_starts_after_a_pause or a_holder_that_freezes",
    workflow("apply", "self._lease.fence()", "pass"),
)
guard(
    "an intent is written before its step",
    "the_intent_to_remove_is_stored",
    workflow(
        "passes",
        "if plan.ledger is not None:\n",
        "if plan.ledger is not None and 'Remove' not in repr(steps):\n",
    ),
)
guard(
    "a wake-up waits out a dead holder",
    "a_dead_holders_lease",
    workflow("lease", "if knocks > 1:", "if knocks:"),
)
guard(
    "a dry run takes no step",
    "a_dry_run_only_journals",
    workflow("passes", "() if config.dry_run else plan.steps", "plan.steps"),
)
guard(
    "the agent ignores an older generation",
    "an_older_generation_is_ignored",
    never(agent, "agent", "assignment.generation < memory.generation"),
)
guard(
    "the agent starts blank only as an unstarted learner",
    "a_blank_start_needs_peers",
    agent("duty", "learner.name or not learner.is_learner or ", ""),
)
guard(
    "the agent uses a bootstrap once",
    "a_reboot_never_bootstraps_again",
    never(agent, "duty", "birth and birth.done"),
)
guard(
    "the agent sets aside only the data that is named",
    "a_join_sets_aside_only",
    agent("duty", "label != duty.set_aside or ", ""),
)
guard(
    "the agent never sets aside a listed member",
    "a_join_never_sets_aside",
    never(agent, "duty", "self.data.member_id in members"),
)
guard(
    "the agent resumes only the pinned cluster",
    "a_resume_starts_no_other_clusters_data",
    never(agent, "duty", "duty.cluster_id not in (None, data.cluster_id)"),
)
guard(
    "the agent formats only when allowed",
    "a_blank_disk_is_formatted_only",
    never(agent, "duty", "self._mount is None and not duty.may_format"),
)
guard(
    "etcd starts at boot without the agent",
    "while_aws_is_down",
    agent("duty", "self._host.enable(self._etcd)", "pass"),
)
guard(
    "a cluster that runs beside another is not adopted",
    "a_stray_cluster_of_one",
    never(planning, "adoption", "len(running) > 1"),
)
guard(
    "a small cluster that the volumes do not name is not adopted",
    "a_stray_cluster_of_one",
    planning("adoption", "voters >= quorum(len(slots))", "True"),
)
guard(
    "no restore starts beside a quorum out of reach",
    "no_recovery_starts_beside",
    planning("proposal", "return Proposal(refusal=outside)", "pass"),
)
guard(
    "an etcd cluster that is not adopted keeps every instance",
    "no_instance_leaves_while",
    never(planning, "margin", "etcd not in draft.etcds"),
)
guard(
    "a voter without a slot is no spare",
    "a_voter_that_has_no_slot_is_not",
    planning("slots", "not has_unseated_member(draft, instance_id)", "True"),
)
guard(
    "a voter without a slot keeps its hook",
    "the_hook_of_a_voter_that_has_no_slot",
    planning("hooks", "(untraced or unplaced)", "untraced"),
)
