"""EventBridge's calls on the stack's rules."""

import json
from collections.abc import Mapping
from dataclasses import dataclass

from requorum_sandbox.cloud.account import AwsError, Json
from requorum_sandbox.cloud.events import Rule
from requorum_sandbox.cloud.functions import Function


@dataclass
class RulesApi:
    rules: list[Rule]
    functions: Mapping[str, Function]

    def list_rules(self, p: Json) -> Json:
        names = [rule.name for rule in self.rules if rule.name.startswith(p.get("NamePrefix", ""))]
        return {"Rules": [self.describe_rule({"Name": name}) for name in names]}

    def describe_rule(self, p: Json) -> Json:
        rule = self._named(p["Name"])
        return {
            "Name": rule.name,
            "Arn": rule.arn,
            "State": "ENABLED" if rule.enabled else "DISABLED",
            "EventBusName": "default",
            "EventPattern": json.dumps(rule.pattern) if rule.pattern else None,
            "ScheduleExpression": rule.schedule,
        }

    def list_targets_by_rule(self, p: Json) -> Json:
        targets = [
            {"Id": name, "Arn": self.functions[name].arn, "Input": fixed}
            for name, fixed in self._named(p["Rule"]).targets
        ]
        return {"Targets": targets}

    def enable_rule(self, p: Json) -> Json:
        self._named(p["Name"]).enabled = True
        return {}

    def disable_rule(self, p: Json) -> Json:
        self._named(p["Name"]).enabled = False
        return {}

    def _named(self, name: str) -> Rule:
        for rule in self.rules:
            if rule.name == name:
                return rule
        raise AwsError("ResourceNotFoundException", f"Rule {name} does not exist.")
