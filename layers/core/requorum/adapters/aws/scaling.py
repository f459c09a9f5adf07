"""Auto Scaling."""

from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

from requorum.adapters.aws.clients import Clients, translated
from requorum.model.errors import Conflict
from requorum.model.observation import Group, GroupInstance
from requorum.model.steps import (
    CompleteHook,
    GrowGroup,
    HookStep,
    MarkUnhealthy,
    Protect,
    ScalingStep,
    TerminateInstance,
)

if TYPE_CHECKING:
    from mypy_boto3_autoscaling.type_defs import AutoScalingGroupTypeDef, InstanceTypeDef

_LONGEST_HOLD = 48 * 3600
_MAX_PROTECTED = 50
# Auto Scaling calls nearly everything a ValidationError, so only the message tells them apart.
_NOTHING_WAITS = ("no active lifecycle action", "no lifecycle hook found")
_MOVED_ON = ("not found", "is not part of", "is not in inservice", "not in correct state")


def described(clients: Clients, names: Collection[str]) -> list["AutoScalingGroupTypeDef"]:
    paginator = clients.autoscaling.get_paginator("describe_auto_scaling_groups")
    pages = paginator.paginate(AutoScalingGroupNames=sorted(names))
    return [raw for page in pages for raw in page["AutoScalingGroups"]]


def listed_in(clients: Clients, group: "AutoScalingGroupTypeDef") -> list["InstanceTypeDef"]:
    listed = list(group.get("Instances", []))
    if group.get("WarmPoolConfiguration"):
        pages = clients.autoscaling.get_paginator("describe_warm_pool")
        for page in pages.paginate(AutoScalingGroupName=group["AutoScalingGroupName"]):
            listed += page.get("Instances", [])
    return listed


class AutoScaling:
    def __init__(self, clients: Clients) -> None:
        self._clients = clients
        # The groups in which an instance was waiting when they were last read.
        self._waiting: set[str] = set()

    def groups(self, names: Collection[str]) -> dict[str, Group]:
        # With no names, the call lists every group in the account.
        if not names:
            return {}
        likely = self._waiting.intersection(names)
        self._waiting -= likely
        # Their hooks will most likely be needed again, so they are read side by side.
        pool, found = ThreadPoolExecutor(len(names)), {}
        ahead = {name: pool.submit(self._hook_limits, name).result for name in likely}
        pool.shutdown(wait=False)
        with translated("read the groups"):
            for raw in described(self._clients, names):
                name = raw["AutoScalingGroupName"]
                found[name] = self._group(raw, ahead.get(name, partial(self._hook_limits, name)))
        self._waiting |= {name for name, group in found.items() if group.hook_limits is not None}
        return found

    def _group(
        self, raw: "AutoScalingGroupTypeDef", hook_limits: Callable[[], dict[str, float]]
    ) -> Group:
        instances = {
            instance["InstanceId"]: GroupInstance(
                lifecycle=instance["LifecycleState"],
                zone=instance["AvailabilityZone"],
                healthy=instance.get("HealthStatus", "").lower() != "unhealthy",
                protected=instance.get("ProtectedFromScaleIn", False),
            )
            for instance in listed_in(self._clients, raw)
        }
        waiting = any(instance.lifecycle.endswith(":Wait") for instance in instances.values())
        return Group(
            name=raw["AutoScalingGroupName"],
            instances=instances,
            desired=raw["DesiredCapacity"],
            min_size=raw["MinSize"],
            max_size=raw["MaxSize"],
            hook_limits=hook_limits() if waiting else None,
        )

    def _hook_limits(self, group: str) -> dict[str, float]:
        found = self._clients.autoscaling.describe_lifecycle_hooks(AutoScalingGroupName=group)
        return {
            hook["LifecycleHookName"]: hook.get("GlobalTimeout")
            or min(_LONGEST_HOLD, 100 * hook.get("HeartbeatTimeout", 3600))
            for hook in found["LifecycleHooks"]
        }

    def apply(self, step: ScalingStep) -> None:
        if isinstance(step, HookStep):
            with suppress(Conflict), translated(step.text, *_NOTHING_WAITS):
                self._answer(step)
            return
        with translated(step.text, *_MOVED_ON):
            self._steer(step)

    def _answer(self, step: HookStep) -> None:
        if isinstance(step, CompleteHook):
            self._clients.autoscaling.complete_lifecycle_action(
                AutoScalingGroupName=step.group,
                LifecycleHookName=step.hook,
                InstanceId=step.instance_id,
                LifecycleActionResult="CONTINUE",
            )
        else:
            self._clients.autoscaling.record_lifecycle_action_heartbeat(
                AutoScalingGroupName=step.group,
                LifecycleHookName=step.hook,
                InstanceId=step.instance_id,
            )

    def _steer(self, step: ScalingStep) -> None:
        match step:
            case TerminateInstance():
                # A blind retry after a lost reply could shrink the group twice.
                self._clients.autoscaling_once.terminate_instance_in_auto_scaling_group(
                    InstanceId=step.instance_id, ShouldDecrementDesiredCapacity=step.decrement
                )
            case MarkUnhealthy():
                self._clients.autoscaling.set_instance_health(
                    InstanceId=step.instance_id,
                    HealthStatus="Unhealthy",
                    ShouldRespectGracePeriod=False,
                )
            case Protect():
                for start in range(0, len(step.instance_ids), _MAX_PROTECTED):
                    self._clients.autoscaling.set_instance_protection(
                        AutoScalingGroupName=step.group,
                        InstanceIds=step.instance_ids[start : start + _MAX_PROTECTED],
                        ProtectedFromScaleIn=step.protected,
                    )
            case GrowGroup():
                # The call sets a number, so after someone else's raise it would shrink the group.
                groups = described(self._clients, [step.group])
                if any(group["DesiredCapacity"] < step.desired for group in groups):
                    self._clients.autoscaling.set_desired_capacity(
                        AutoScalingGroupName=step.group, DesiredCapacity=step.desired
                    )
            case _:
                raise TypeError(f"{type(step).__name__} is not a call to Auto Scaling")
