"""The fields of the ledger's records, so that mypy checks each change to one."""

from typing import Literal, TypedDict

from requorum.model.base import EtcdId, Time
from requorum.model.intents import Founding, Recovery, Setbacks
from requorum.model.ledger import Attaching, Creating, Seat
from requorum.model.notices import Notice
from requorum.model.settings import Launch, Settings, Trial
from requorum.model.trust import Move


class OfInstance(TypedDict, total=False):
    group: str
    zone: str
    ip: str | None
    node_name: str | None
    member_name: str | None
    node_uid: str | None
    missing_since: Time | None
    missing_reads: int
    gone_at: Time | None
    hooked_at: Time | None
    warned_at: Time | None
    notices: dict[str, Notice]
    evicted: Literal["replace", "fence", "retire"] | None
    protected: bool
    rerooting: bool


class OfSlot(TypedDict, total=False):
    instance_id: str | None
    bound_at: Time | None
    attempts: int
    leaving_since: Time | None
    drained: bool
    retiring: bool
    new: bool
    unnamed_at: Time | None
    unfinished_since: Time | None


class OfSeat(TypedDict, total=False):
    member_id: EtcdId | None
    holder: str | None
    untraced: bool
    traced_at: Time | None
    learner: bool
    ran_on: str | None
    volume_id: str | None
    volume_tags: dict[str, str]
    volume_missing_since: Time | None
    joining: bool
    removing: str | None
    discard: bool
    creating: Creating | None
    attaching: Attaching | None
    down_since: Time | None
    cut_off_since: Time | None
    differs: str | None
    peer_url: str | None


class OfRecord(TypedDict, total=False):
    cluster_id: EtcdId | None
    version: str | None
    peer_urls: str | None
    seats: dict[str, Seat]
    bootstrap_token: str | None
    founding: Founding | None
    recovery: Recovery | None
    former_clusters: tuple[EtcdId, ...]
    min_revision: int
    rejected: tuple[str, ...]
    no_quorum_since: Time | None
    stranded_since: Time | None
    unsaved_since: Time | None
    upgrade_since: Time | None
    full_since: Time | None
    split: str | None
    split_voters: tuple[EtcdId, ...]
    differing_replaced_at: Time | None
    peer_ca: bool
    move: Move | None
    setbacks: Setbacks
    settings: Settings


class OfSettings(TypedDict, total=False):
    good: Launch | None
    own: dict[str, Launch]
    trial: Trial | None
    wanted: Launch | None
    failure: str | None
    consent: Literal["asked", "given"] | None
    stalled_since: Time | None
