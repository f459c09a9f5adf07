"""Auto Scaling's Describe calls."""

from requorum_sandbox.cloud.account import Json
from requorum_sandbox.cloud.filters import page, select
from requorum_sandbox.cloud.inventory import Group, Inventory, Member
from requorum_sandbox.cloud.network import Network

_PAGE = 50


def _described_member(group: Group, member: Member) -> Json:
    return {
        "InstanceId": member.id,
        "AutoScalingGroupName": group.name,
        "AvailabilityZone": member.zone,
        "LifecycleState": member.state,
        "HealthStatus": "Healthy" if member.healthy else "Unhealthy",
        "ProtectedFromScaleIn": member.protected,
    }


class ScalingReads:
    def __init__(self, network: Network, inventory: Inventory) -> None:
        self._network, self._inventory = network, inventory

    def describe_auto_scaling_groups(self, p: Json) -> Json:
        names = p.get("AutoScalingGroupNames")
        known = {
            name: self._described(group)
            for name, group in self._inventory.groups.items()
            if not names or name in names
        }
        chosen = select(known, p, "", "", {})
        return page("AutoScalingGroups", chosen, p, p.get("MaxRecords", _PAGE))

    def describe_auto_scaling_instances(self, p: Json) -> Json:
        ids = p.get("InstanceIds")
        members = [
            # This call alone spells the health in capitals.
            described | {"HealthStatus": described["HealthStatus"].upper()}
            for group in self._inventory.groups.values()
            for member in group.members.values()
            if not ids or member.id in ids
            for described in [_described_member(group, member)]
        ]
        return page("AutoScalingInstances", members, p, p.get("MaxRecords", _PAGE))

    def describe_lifecycle_hooks(self, p: Json) -> Json:
        group, names = self._inventory.group(p["AutoScalingGroupName"]), p.get("LifecycleHookNames")
        return {"LifecycleHooks": [h for n, h in group.hooks.items() if not names or n in names]}

    def describe_tags(self, p: Json) -> Json:
        known = {
            f"{group.name}/{key}": tag
            for group in self._inventory.groups.values()
            for key, tag in group.tags.items()
        }
        fields = {"auto-scaling-group": "ResourceId", "key": "Key", "value": "Value"}
        return page("Tags", select(known, p, "", "", fields), p, p.get("MaxRecords", _PAGE))

    def describe_warm_pool(self, p: Json) -> Json:
        group = self._inventory.group(p["AutoScalingGroupName"])
        warm = [_described_member(group, m) for m in group.members.values() if m.warm]
        return {"WarmPoolConfiguration": group.warm_pool, "Instances": warm}

    def describe_instance_refreshes(self, p: Json) -> Json:
        group, ids = self._inventory.group(p["AutoScalingGroupName"]), p.get("InstanceRefreshIds")
        described = [
            {
                "InstanceRefreshId": refresh.id,
                "AutoScalingGroupName": group.name,
                "Status": refresh.status,
                "StartTime": refresh.started_at,
                "EndTime": refresh.ended_at,
                "Preferences": refresh.preferences,
                "InstancesToUpdate": left,
                "PercentageComplete": 100 - 100 * left // max(1, len(refresh.old)),
            }
            for refresh in reversed(group.refreshes)
            if not ids or refresh.id in ids
            for left in [len(group.members.keys() & refresh.old)]
        ]
        return {"InstanceRefreshes": described}

    def describe_scaling_activities(self, p: Json) -> Json:
        name = p.get("AutoScalingGroupName")
        groups = [self._inventory.group(name)] if name else self._inventory.groups.values()
        activities = [activity for group in groups for activity in reversed(group.activities)]
        return page("Activities", activities, p, p.get("MaxRecords", 100))

    def _described(self, group: Group) -> Json:
        members = group.members.values()
        return {
            "DefaultCooldown": 300,
            "HealthCheckType": "EC2",
            "HealthCheckGracePeriod": 0,
            "NewInstancesProtectedFromScaleIn": False,
            "LoadBalancerNames": [],
            "TargetGroupARNs": [],
            **group.settings,
            "AutoScalingGroupName": group.name,
            "AutoScalingGroupARN": group.arn,
            "MinSize": group.minimum,
            "MaxSize": group.maximum,
            "DesiredCapacity": group.desired,
            "AvailabilityZones": group.zones,
            "VPCZoneIdentifier": ",".join(self._network.subnets[zone] for zone in group.zones),
            "CreatedTime": group.created_at,
            "Instances": [_described_member(group, m) for m in members if not m.warm],
            "SuspendedProcesses": [{"ProcessName": name} for name in sorted(group.suspended)],
            "Tags": list(group.tags.values()),
            "WarmPoolConfiguration": group.warm_pool,
            "WarmPoolSize": sum(m.warm for m in members) if group.warm_pool else None,
        }
