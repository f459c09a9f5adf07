"""EC2 and EBS."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any

from botocore.exceptions import ClientError

from requorum.adapters.aws.clients import Clients, code_of, translated
from requorum.model.base import Unknown
from requorum.model.config import VolumeConfig
from requorum.model.errors import Conflict, Refused, RequorumError
from requorum.model.observation import Attachment, Group, GroupInstance, Instance, Volume
from requorum.model.selection import PLAIN, Selection
from requorum.model.steps import AttachVolume, ComputeStep, CreateVolume, DetachVolume, TagVolume

if TYPE_CHECKING:
    from mypy_boto3_ec2.type_defs import InstanceTypeDef, TagTypeDef, VolumeTypeDef

_MAX_FILTER_VALUES = 200
_MOST_TOKENS = 3
_AT_ONCE = 6
_MOVED_ON = (
    "VolumeInUse", "IncorrectState", "IncorrectInstanceState", "InvalidAttachment.NotFound",
    "InvalidVolume.NotFound", "InvalidInstanceID.NotFound", "already in use",
)  # fmt: skip


class Ec2:
    def __init__(self, clients: Clients) -> None:
        self._clients = clients

    def instances(self, zones: Mapping[str, str]) -> dict[str, Instance | Unknown]:
        ids = sorted(zones)
        found: dict[str, Instance | Unknown] = {}
        try:
            for start in range(0, len(ids), _MAX_FILTER_VALUES):
                values = ids[start : start + _MAX_FILTER_VALUES]
                found |= self._describe(Filters=[{"Name": "instance-id", "Values": values}])
        except RequorumError:
            by_zone = defaultdict(list)
            for instance_id in ids:
                by_zone[zones[instance_id]].append(instance_id)
            with ThreadPoolExecutor(len(by_zone)) as pool:
                for part in pool.map(self._by_id, by_zone.values()):
                    found |= part
        return found

    def _by_id(self, ids: list[str]) -> Mapping[str, Instance | Unknown]:
        """Only a call that names its instances is kept away from a disrupted zone."""
        try:
            return self._describe(InstanceIds=ids)
        except Conflict:
            # One ID that EC2 does not know fails the call for all.
            parts = [self._by_id([one]) for one in ids] if len(ids) > 1 else []
            return {key: value for part in parts for key, value in part.items()}
        except RequorumError as error:
            return dict.fromkeys(ids, Unknown(cause=str(error)))

    def _describe(self, **query: Any) -> dict[str, Instance]:
        with translated("read the instances", "InvalidInstanceID.NotFound"):
            pages = self._clients.ec2.get_paginator("describe_instances").paginate(**query)
            return {
                raw["InstanceId"]: _instance(raw)
                for page in pages
                for reservation in page["Reservations"]
                for raw in reservation["Instances"]
            }

    def selected(self, selection: Selection) -> Group:
        found = tagged(self._clients, selection)
        reasons = {raw["InstanceId"]: selection.why_not(raw) for raw in found}
        listed = {
            raw["InstanceId"]: GroupInstance(
                lifecycle="InService", zone=raw["Placement"]["AvailabilityZone"]
            )
            for raw in found
            if reasons[raw["InstanceId"]] is None
        }
        size = len(listed)
        return Group(
            name=PLAIN,
            instances=listed,
            desired=size,
            min_size=size,
            max_size=size,
            hook_limits={},
            passed_over={key: why for key, why in reasons.items() if why},
        )

    def volumes(
        self, patterns: Sequence[Mapping[str, str]], ids: Collection[str]
    ) -> dict[str, Volume]:
        found = self._volumes(Filters=_covering(patterns)) if patterns else {}
        with ThreadPoolExecutor(_AT_ONCE) as pool:
            for part in pool.map(self._volume_by_id, sorted(set(ids) - found.keys())):
                found |= part
        return found

    def _volume_by_id(self, volume_id: str) -> dict[str, Volume]:
        """One ID that EC2 does not know would fail a call for several."""
        try:
            return self._volumes(VolumeIds=[volume_id])
        except Conflict:
            return {}

    def _volumes(self, **query: Any) -> dict[str, Volume]:
        with translated("read the volumes", "InvalidVolume.NotFound"):
            pages = self._clients.ec2.get_paginator("describe_volumes").paginate(**query)
            return {raw["VolumeId"]: _volume(raw) for page in pages for raw in page["Volumes"]}

    def domains(self, vpc_id: str) -> tuple[str, ...]:
        with translated(f"read the DHCP options of {vpc_id}"):
            vpcs = self._clients.ec2.describe_vpcs(VpcIds=[vpc_id])["Vpcs"]
            # A VPC without options names the set "default", which does not exist.
            ids = [i for vpc in vpcs if (i := vpc.get("DhcpOptionsId", "")).startswith("dopt-")]
            if not ids:
                return ()
            sets = self._clients.ec2.describe_dhcp_options(DhcpOptionsIds=ids)["DhcpOptions"]
        return _distinct(
            domain.lower().removesuffix(".")
            for options in sets
            for option in options["DhcpConfigurations"]
            if option["Key"] == "domain-name"
            for value in option["Values"]
            for domain in value["Value"].replace(",", " ").split()
        )

    def apply(self, step: ComputeStep) -> None:
        with translated(step.text, *_MOVED_ON):
            ec2 = self._clients.ec2
            match step:
                case CreateVolume():
                    self._create(step)
                case AttachVolume():
                    ec2.attach_volume(
                        VolumeId=step.volume_id, InstanceId=step.instance_id, Device=step.device
                    )
                case DetachVolume():
                    ec2.detach_volume(
                        VolumeId=step.volume_id, InstanceId=step.instance_id, Device=step.device
                    )
                case TagVolume():
                    if tags := _tags(step.tags):
                        ec2.create_tags(Resources=[step.volume_id], Tags=tags)
                    # With no tags named, DeleteTags deletes them all.
                    if untag := _tags(step.untag):
                        ec2.delete_tags(Resources=[step.volume_id], Tags=untag)
                case _:
                    raise TypeError(f"{type(step).__name__} is not a call to EC2")

    def _create(self, step: CreateVolume) -> None:
        """EC2 may accept a volume and drop it before any read lists it, which spends its token.

        Every run tries the same tokens in the same order, so a repeated step makes no second one.
        """
        arguments = volume_arguments(step, step.zone, step.tags)
        for token in (step.token, *(f"{step.token}-{n}" for n in range(2, _MOST_TOKENS + 1))):
            try:
                made = self._clients.ec2.create_volume(ClientToken=token, **arguments)
            except ClientError as error:
                if code_of(error) == "IdempotentParameterMismatch":
                    continue
                raise
            if made.get("State") not in ("deleting", "deleted", "error"):
                return
        raise Refused(
            f"could not {step.text}: EC2 accepted {_MOST_TOKENS} and kept none. Put the KMS key "
            "(or the account's default for EBS) in the stack's KmsKeyArns, and run requorum resume"
        )


def tagged(clients: Clients, selection: Selection) -> list["InstanceTypeDef"]:
    with translated("find the instances by their tags"):
        query: dict[str, Any] = {"Filters": selection.filters}
        pages = clients.ec2.get_paginator("describe_instances").paginate(**query)
        return [raw for page in pages for each in page["Reservations"] for raw in each["Instances"]]


def volume_arguments(
    wanted: CreateVolume | VolumeConfig, zone: str, tags: Mapping[str, str]
) -> dict[str, Any]:
    arguments = {
        "AvailabilityZone": zone,
        "Size": wanted.size,
        "VolumeType": wanted.type,
        "Encrypted": True,
        "TagSpecifications": [{"ResourceType": "volume", "Tags": _tags(tags)}],
        "Iops": wanted.iops,
        "KmsKeyId": wanted.kms_key,
    }
    return {key: value for key, value in arguments.items() if value is not None}


def _covering(patterns: Sequence[Mapping[str, str]]) -> list[dict[str, Any]]:
    """Filters for one call that finds the matches of every pattern. EC2 can only AND filters."""
    shared = set(patterns[0]).intersection(*patterns)
    filters = [
        {"Name": f"tag:{key}", "Values": sorted({pattern[key] for pattern in patterns})}
        for key in sorted(shared)
    ]
    own = [sorted(pattern.keys() - shared) for pattern in patterns]
    if all(own):
        filters.append({"Name": "tag-key", "Values": sorted({keys[0] for keys in own})})
    return filters


def _tags(tags: Mapping[str, str]) -> list["TagTypeDef"]:
    # AWS's own tags, which a new volume may inherit from the last, fail the whole call.
    return [{"Key": k, "Value": v} for k, v in tags.items() if not k.lower().startswith("aws:")]


def _distinct(values: Iterable[str | None]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(value for value in values if value))


def _instance(raw: "InstanceTypeDef") -> Instance:
    interfaces = sorted(
        raw.get("NetworkInterfaces", []),
        key=lambda interface: interface.get("Attachment", {}).get("DeviceIndex", 0),
    )
    private = [entry for one in interfaces for entry in one.get("PrivateIpAddresses", [])]
    public = [entry["Association"] for entry in private if "Association" in entry]
    ipv6 = [
        entry.get("Ipv6Address") for one in interfaces for entry in one.get("Ipv6Addresses", [])
    ]
    addresses = [raw.get("PrivateIpAddress"), raw.get("PublicIpAddress"), raw.get("Ipv6Address")]
    addresses += [entry.get("PrivateIpAddress") for entry in private]
    addresses += [entry.get("PublicIp") for entry in public]
    names = [raw.get("PrivateDnsName"), raw.get("PublicDnsName")]
    names += [entry.get("PrivateDnsName") for entry in private]
    names += [entry.get("PublicDnsName") for entry in public]
    return Instance(
        id=raw["InstanceId"],
        state=raw["State"]["Name"],
        zone=raw.get("Placement", {}).get("AvailabilityZone", ""),
        vpc_id=raw.get("VpcId") or None,
        ip=raw.get("PrivateIpAddress") or None,
        ipv6=raw.get("Ipv6Address") or next(iter(ipv6), None),
        private_name=raw.get("PrivateDnsName") or None,
        addresses=_distinct(addresses + ipv6),
        names=_distinct(names),
        devices=_distinct(m.get("DeviceName") for m in raw.get("BlockDeviceMappings", [])),
        launched_at=raw["LaunchTime"].timestamp() if "LaunchTime" in raw else 0,
    )


def _volume(raw: "VolumeTypeDef") -> Volume:
    attachments = [
        Attachment(
            instance_id=held.get("InstanceId", ""),
            device=held.get("Device", ""),
            state=held["State"],
            delete_on_termination=held.get("DeleteOnTermination", False),
        )
        for held in raw.get("Attachments", [])
        if held["State"] != "detached"
    ]
    return Volume(
        id=raw["VolumeId"],
        zone=raw["AvailabilityZone"],
        state=raw["State"],
        created_at=raw["CreateTime"].timestamp(),
        size=raw.get("Size", 0),
        tags={tag["Key"]: tag.get("Value") or "" for tag in raw.get("Tags", [])},
        attachment=next(iter(attachments), None),
        copied_from=raw.get("SourceVolumeId") or raw.get("SnapshotId") or None,
    )
