"""What AWS and etcd forget: facts and intents, never progress."""

from typing import Literal

from requorum.model.base import EtcdId, Frozen, Time
from requorum.model.intents import Founding as Founding
from requorum.model.intents import Recovery as Recovery
from requorum.model.intents import Setbacks
from requorum.model.notices import Notice
from requorum.model.settings import Settings
from requorum.model.trust import Move

FORMAT = 1
# A group replaces an instance within this, unless it cannot.
_LAUNCH_FOLLOWS = 300


class KnownInstance(Frozen):
    """An instance that was seen in one of the cluster's groups."""

    group: str
    zone: str = ""
    ip: str | None = None
    node_name: str | None = None
    # Only where nothing else ties a Node to it.
    member_name: str | None = None
    # Of its Node, where that has no provider ID.
    node_uid: str | None = None
    missing_since: Time | None = None
    missing_reads: int = 0
    # Set once, on proof, and never cleared.
    gone_at: Time | None = None
    # When its terminate hook was first seen waiting.
    hooked_at: Time | None = None
    # When AWS last warned that it is about to be taken away.
    warned_at: Time | None = None
    # What AWS Health has scheduled for it, by event.
    notices: dict[str, Notice] = {}
    # Intent: have its group terminate it.
    evicted: Literal["replace", "fence", "retire"] | None = None
    # Protected from scale-in by requorum, which has to undo it.
    protected: bool = False
    # Its group is replacing its root volume, after which it comes back.
    rerooting: bool = False


class SlotRecord(Frozen):
    instance_id: str | None = None
    bound_at: Time | None = None
    # Replacements bound since the slot was last whole.
    attempts: int = 0
    # Intent: stop the members and free the volumes of the bound instance.
    leaving_since: Time | None = None
    # The leaving instance's agent has confirmed that etcd is stopped and its volumes unmounted.
    drained: bool = False
    # Intent: the slot was dropped from the cluster file, and its members go.
    retiring: bool = False
    # The slot was added to a running cluster and has not had an instance yet.
    new: bool = False
    # When its A record was last seen missing.
    unnamed_at: Time | None = None
    # Since when its member has been a healthy voter on a master that is not whole.
    unfinished_since: Time | None = None


class Attaching(Frozen):
    instance_id: str
    volume_id: str
    device: str
    since: Time
    failed_devices: tuple[str, ...] = ()


class Creating(Frozen):
    token: str
    zone: str


class Seat(Frozen):
    """One slot in one etcd cluster."""

    member_id: EtcdId | None = None
    # The only instance that may be running the member. It outlives that instance's binding.
    holder: str | None = None
    # Adopted while it was down, so nobody knows its instance, and that cannot be proved gone.
    untraced: bool = False
    # Mode remove-only: when the member first answered from `holder`.
    traced_at: Time | None = None
    # As of the last linearizable view.
    learner: bool = False
    # The volume on which the member was seen running: the only one that it may resume on.
    ran_on: str | None = None
    # The volume chosen for the seat. Choosing it does not make it `ran_on`.
    volume_id: str | None = None
    # What a new volume inherits from the last one in service.
    volume_tags: dict[str, str] = {}
    volume_missing_since: Time | None = None
    # A learner that was added for `holder` and has not been seen running.
    joining: bool = False
    # Intent: remove the member, for this reason. From here on it is never resumed or counted.
    removing: str | None = None
    # An operator asked for the data to be set aside once the holder is gone.
    discard: bool = False
    # Intent: create a volume. It is kept until that volume has been seen available.
    creating: Creating | None = None
    attaching: Attaching | None = None
    down_since: Time | None = None
    # Since when, without a break, the serving voters have also seen the member down.
    cut_off_since: Time | None = None
    # Why the member's data is not to be trusted: it is neither backed up nor restored from.
    differs: str | None = None
    # For a static pod: where its peers looked for it, as of the last linearizable view.
    peer_url: str | None = None


class EtcdRecord(Frozen):
    cluster_id: EtcdId | None = None
    # The minor version that every voter has reached.
    version: str | None = None
    # The pattern, with `{slot}`, that every member's peer URL was last seen to follow.
    peer_urls: str | None = None
    # By slot. In mode remove-only, by instance ID or, while that is unknown, by member ID.
    seats: dict[str, Seat] = {}
    # Intent: bootstrap under this token as soon as a slot is ready.
    bootstrap_token: str | None = None
    founding: Founding | None = None
    recovery: Recovery | None = None
    # Clusters that a recovery replaced. Their data is set aside, where a stranger's is rejected.
    former_clusters: tuple[EtcdId, ...] = ()
    # No revision of an earlier incarnation is thought to have reached this.
    min_revision: int = 0
    # Volumes that hold someone else's data, and are detached unchanged.
    rejected: tuple[str, ...] = ()
    no_quorum_since: Time | None = None
    # Since when a majority has run at addresses at which its members cannot meet.
    stranded_since: Time | None = None
    # Since when a recovered cluster has served with no snapshot of its own ordered.
    unsaved_since: Time | None = None
    upgrade_since: Time | None = None
    # Under NOSPACE: when it was first seen, or when a member was last defragmented to find room.
    full_since: Time | None = None
    # The members' data differs, and no majority says whose is right.
    split: str | None = None
    # The voters when that was found. A later member has only copied one of them.
    split_voters: tuple[EtcdId, ...] = ()
    # When a member was last replaced because its data differed.
    differing_replaced_at: Time | None = None
    # The peers have a CA of their own. This keeps the first release out, which would sign their
    # certificates with the clients' CA.
    peer_ca: bool = False
    # What the secret last said of a move to a new CA. The first release would undo half of one.
    move: Move | None = None
    setbacks: Setbacks = Setbacks.model_construct()
    settings: Settings = Settings.model_construct()


class Verdict(Frozen):
    """The answer to a request. Keeping it is what makes a duplicate harmless."""

    at: Time
    accepted: bool
    message: str


class SwitchedOff(Frozen):
    """Intent: stop every member and end its instance, and keep the volumes."""

    by: str
    since: Time
    # By group, the capacity to go back to.
    capacities: dict[str, int]
    # The groups have been seen empty, so an instance that comes now switches the cluster on.
    emptied: bool = False


class SwitchedOn(Frozen):
    """The cluster is coming back, and has not been whole yet."""

    since: Time
    # Intent: raise these groups' capacity.
    capacities: dict[str, int] = {}


class Ledger(Frozen):
    format: int = FORMAT
    # The mode that `slots` and the seats were made in.
    mode: str | None = None
    # The mode before that. A wrong mode cannot make the cluster healthy, so the way back is open.
    former_mode: str | None = None
    instances: dict[str, KnownInstance] = {}
    slots: dict[str, SlotRecord] = {}
    etcd: dict[str, EtcdRecord] = {}
    verdicts: dict[str, Verdict] = {}
    # Since when, without a break, some read of AWS has failed.
    blind_since: Time | None = None
    # The zone with a majority of the members, once a person has been told of it.
    crowded_zone: str | None = None
    off: SwitchedOff | None = None
    on: SwitchedOn | None = None

    @property
    def awaits_a_launch_until(self) -> Time:
        """0 unless a slot's name could follow its next instance while that is still pending."""
        seats = [seat for record in self.etcd.values() for seat in record.seats.values()]
        named = self.mode == "managed" and not any(seat.peer_url for seat in seats)
        vacant = any(not (slot.instance_id or slot.retiring) for slot in self.slots.values())
        losses = [known.gone_at for known in self.instances.values() if known.gone_at]
        return max(losses) + _LAUNCH_FOLLOWS if named and vacant and losses and not self.off else 0
