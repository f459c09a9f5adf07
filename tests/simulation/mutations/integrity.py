"""The guards of the members' data, the snapshots and the names."""

from tests.simulation.mutations.table import guard, never, planning, workflow

# Comparing

guard(
    "a difference is confirmed by a second round",
    "seen_only_once_is_not_believed",
    workflow("compare", "(found and found == before)", "found"),
)
guard(
    "a round that met a compaction undoes no difference",
    "compaction_between_two_members_hashes",
    never(workflow, "compare", "met_a_compaction(comparison)"),
)
guard(
    "a difference keeps the time to confirm it",
    "time_is_kept_to_confirm",
    planning("guards/comparison", "quorum(voters) and not differ", "voters"),
)
guard(
    "a pause does not forget a difference",
    "found_during_a_pause",
    never(planning, "changes/integrity", "draft.seen.stored.pause"),
)
guard(
    "a run outlasts the hash that it began",
    "hold_ends_every_run_early",
    never(workflow, "observation_cache", "self._ports.runtime.now() < self._turns.stalled_until"),
)
guard(
    "large members hash one at a time",
    "hash_in_turn_and_nobody_hears",
    planning("guards/comparison", "in members] if is_felt(roster)", "in members] if False"),
)
guard(
    "hashes compare only at one compaction",
    "since_different_compactions",
    planning("guards/comparison", "one.compacted == other.compacted and ", ""),
)
guard(
    "only a majority names the odd one",
    "three_way_split_names_nobody",
    planning("guards/comparison", ">= quorum(len(voters))", ">= 1"),
)
guard(
    "a joiner breaks no tie",
    "copied_one_side_of_a_split",
    planning("guards/comparison", "marked(state, etcd) | newcomers", "marked(state, etcd)"),
)
guard(
    "only agreement clears a finding",
    "outlasts_failed_comparisons",
    planning(
        "facts/differences",
        "seat.member_id in found.agreeing and",
        "seat.member_id not in found.odd and",
    ),
)
guard(
    "the odd member is not backed up",
    "the_odd_member_is_no_source",
    planning("guards/snapshot_sources", "corrupt - odd", "corrupt"),
)
guard(
    "a split is not backed up",
    "no_snapshot_is_taken_of_a_split",
    planning(
        "guards/snapshot_sources", "return bool(found.split or", "return False and (found.split or"
    ),
)

# Replacing the odd member

STAYS = "stays_while_anything_else_is_in_doubt"
guard(
    "replacing needs this pass's comparison",
    "an_old_finding_is_no_proof",
    planning("guards/differing", " or odd.member_id not in found.odd", ""),
    never(planning, "guards/differing", "odd.version not in usual"),
)
guard(
    "another version may hash in another way",
    STAYS,
    never(planning, "guards/differing", "odd.version not in usual"),
)
guard(
    "the odd member goes only from a whole cluster",
    STAYS,
    planning("guards/differing", " or _why_needed(state, slot)", ""),
)
guard(
    "the odd member goes only if a successor can join",
    STAYS,
    planning("guards/differing", 'tls != "none" and not signs', 'tls != "none" and False'),
    planning("guards/differing", "        return margin", "        pass"),
)
guard(
    "one differing member is replaced a day",
    "but_not_twice_in_a_day",
    planning("guards/differing", "_ONCE_IN = 86400", "_ONCE_IN = 0"),
)

# Deleting snapshots

NEEDED = "no_snapshot_is_deleted_while_one_may_be_needed"
guard(
    "no snapshot is deleted in a recovery",
    NEEDED,
    planning("guards/snapshots", "each.recovery or each.founding", "each.founding"),
)
guard(
    "only the pinned cluster's snapshot supersedes",
    NEEDED,
    never(planning, "guards/snapshots", "record.cluster_id != taken.cluster_id"),
)
guard(
    "no snapshot is deleted while data differs",
    NEEDED,
    never(planning, "guards/snapshots", "seat.differs"),
)
guard(
    "a stranger deletes no snapshot",
    "an_adopted_stranger_deletes_none",
    planning("guards/snapshots", " if each.cluster_id in lineage", ""),
)
guard(
    "a snapshot that is ahead stays",
    "deletes_nothing_that_is_ahead_of_it",
    never(planning, "guards/snapshots", "each.revision > taken.revision"),
)
guard(
    "the last snapshot before a reset stays",
    "the_last_snapshot_before_a_reset",
    never(planning, "guards/snapshots", "2 * after.revision < before.revision"),
)
guard(
    "the last snapshot before an upgrade stays",
    "the_way_back_from_an_upgrade",
    planning("guards/snapshots", "record.upgrade_since is None", "True"),
)
guard(
    "an unchecked snapshot displaces no checked one",
    "displaces_only_its_like",
    planning("guards/snapshots", ", *_kept(checked, keep, now)", ""),
)
guard(
    "snapshots from the future take up no period",
    "from_a_wrong_clock",
    planning("guards/snapshots", " if snapshot.at <= now", ""),
)

# Names

guard(
    "a refused batch is tried name by name",
    "a_bad_name_in_the_batch",
    workflow("records", "len(refusal.names) == 1", "refusal.names"),
)
guard(
    "a blocked name is not written to",
    "a_cname_is_never_written_to",
    never(planning, "repair/dns", "old and old.special"),
)
