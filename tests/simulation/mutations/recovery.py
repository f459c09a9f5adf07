"""The guards of recovery and bootstrap."""

from tests.simulation.mutations.table import guard, never, planning, workflow

guard(
    "a restore waits until every old member is stopped",
    "an_old_master_runs_out_of_reach",
    planning("guards/stopping", "must_stop(state, i) and not has_stopped(i)", "False"),
)
guard(
    "a restore takes the most advanced survivor",
    "the_most_advanced_of_several_survivors",
    planning("recovery/sources", "key=merit, reverse=True", "key=merit"),
    planning("recovery/restoring", " and is_within(self.agreed, best)", ""),
)
guard(
    "a survivor is preferred to an older snapshot",
    "starts_from_the_survivor",
    planning("recovery/proposal", "not left or (settled and ahead)", "True"),
)
guard(
    "a request to recover fits only the state that was shown",
    "a_rollback_that_is_asked_for_again",
    never(planning, "recovery/beginning", "proposal.basis != request.basis"),
)
guard(
    "a recovery needs an operator or an opt-in",
    "recovery_waits_to_be_asked",
    planning("recovery/beginning", 'draft.config.recovery == "automatic"', "True"),
    workflow("observe", 'recovery == "automatic"', "recovery"),
)
guard(
    "automatic recovery needs a majority gone",
    "automatic_recovery_waits",
    planning("guards/agreement", "len(left & voters) < quorum(len(voters))", "True"),
)
guard(
    "bootstrap refuses where anything is left",
    "bootstrap_is_refused",
    planning(
        "guards/pinning",
        "def why_not_blank(",
        "def why_not_blank(*_):\n    return\n\n\ndef _unused(",
    ),
)
guard(
    "no restore starts beside a quorum out of reach",
    "no_recovery_starts_beside",
    planning("guards/agreement", "why_out_of_reach(state, etcd)", "None"),
)
guard(
    "no member is stopped before the source has been tried",
    "a_damaged_snapshot_never_stops",
    planning("guards/stopping", 'trial is not None and trial.state == "ready"', "True"),
)
guard(
    "for an agent of format 1 the functions read the snapshot through",
    "a_damaged_snapshot_never_stops",
    never(planning, "guards/stopping", "attempt.from_snapshot and not attempt.verified"),
)
guard(
    "no member is stopped for a host with the wrong etcd",
    "hosts_that_cannot_restore",
    never(planning, "recovery/attempts", "cause := why_not_allowed(state, etcd, instance_id)"),
)
guard(
    "no member is stopped for a snapshot of a later etcd",
    "hosts_that_cannot_restore",
    planning("recovery/attempts", "if snapshot and (minor_version", "if False and (minor_version"),
)
guard(
    "no member is stopped for a survivor without room",
    "a_survivor_without_room",
    planning("recovery/attempts", "space_of(state, etcd, slot)", "None"),
)
guard(
    "a copy is tried only where quorum can spare the member",
    "a_copy_is_not_tried_at_the_cost",
    planning(
        "guards/stopping", " and roster.keeps_quorum_without(state.seat(etcd, slot).member_id)", ""
    ),
)
guard(
    "old members start again only once the restorer is called off",
    "an_abort_that_the_restore_overtakes",
    planning(
        "recovery/undoing",
        "        _withdraw(draft, etcd, founding, recovery)\n",
        "        reopen(draft, etcd, founding.but(recovery=recovery), cause)\n",
    ),
)
guard(
    "old members never follow a restored one",
    "old_members_never_return",
    planning("recovery/undoing", 'is lost", may_have_served=True)', 'is lost")'),
)
guard(
    "a recovery takes no source that loses more than was agreed",
    "asks_before_it_loses_more",
    planning("guards/agreement", "position(source) >= agreed.reach", "True"),
)
guard(
    "only an opt-in lets a recovery take the next best source",
    "asks_before_it_loses_more",
    planning("recovery/restoring", 'draft.config.recovery != "automatic" or ', ""),
)
guard(
    "a recovery waits for a survivor that is about to be read",
    "waits_for_the_volume_of_a_survivor",
    planning("recovery/sources", "stock.awaited.append(volume_id)", "pass"),
)
guard(
    "a member whose data differs is not proposed",
    "restored_from_only_by_name",
    planning("guards/agreement", "return seat.differs if", "return None if"),
)
guard(
    "a member whose data differs is not fallen back on",
    "never_falls_back_on_a_member",
    never(planning, "recovery/sources", "seat.differs and volume_id != recovery.volume_id"),
)
guard(
    "automatic recovery counts a learner that may have been promoted",
    "a_learner_that_may_have_been_promoted",
    planning("guards/agreement", "return not seat.joining and not (", "return False and not ("),
)
guard(
    "automatic recovery waits until a volume stays missing",
    "a_volume_that_ec2_omits",
    planning("guards/agreement", "return at_once or state.passed(", "return True or state.passed("),
)
guard(
    "a join sets aside no listed member's data",
    "a_join_never_names",
    never(planning, "guards/setting_aside", "data.member_id in roster.members"),
)
guard(
    "a running survivor is not ranked by its last report",
    "a_survivor_whose_report_lags",
    planning("recovery/sources", "[volume_id] if report and report.running else []", "[]"),
)
guard(
    "a refused proposal has no basis",
    "a_proposal_that_was_refused",
    planning("recovery/proposal", '"" if refusal else ', ""),
)
guard(
    "no serving member stops while an instance could not confirm",
    "no_member_stops_for_a_rollback",
    planning("recovery/restoring", "if deaf := stopping.", "if deaf := None and stopping."),
)
guard(
    "a fault of the host is not blamed on the survivor's data",
    "only_damage_is_blamed",
    ("requorum_agent/data/replay.py", "_DAMAGE.search(last_words)", "last_words"),
)
guard(
    "no snapshot is restored unattended beside a volume that is not recognised",
    "waits_for_a_volume_that_is_not_recognised",
    planning("recovery/beginning", "not part.chosen.slot and (unread", "False and (unread"),
)
guard(
    "an unattended recovery does not give up a source that is not recognised",
    "waits_for_a_volume_that_is_not_recognised",
    planning("recovery/restoring", "not unrecognised and ", ""),
)
guard(
    "a member that is still to be removed counts as a survivor",
    "whose_removal_never_went_through",
    planning("guards/resume_or_replace", " and not (agreed or in_place)", ""),
)
guard(
    "a volume that shows again is read before the cluster is founded",
    "shows_again_is_used_although",
    planning("recovery/restoring", "undoing.seek_needed_volumes(draft, etcd)", "pass"),
)
guard(
    "a volume that an agent has is not given up for a new one",
    "agent_has_been_given_is_kept",
    planning("guards/resume_or_replace", "one.volume_id != seat.ran_on", "True"),
)
guard(
    "a new volume does not end the timing of the lost one",
    "not_proved_gone_sooner",
    never(planning, "facts/seats", "may_prepare_another(draft, etcd, slot)"),
)
guard(
    "a snapshot is not restored on a volume that its seat is about to give up",
    "only_prepared_for_joining",
    planning("recovery/attempts", "needed_volume(state, etcd, slot) not in", "None not in"),
)
