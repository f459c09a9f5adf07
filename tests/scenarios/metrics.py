"""What a function has emitted, read from its log as CloudWatch would."""

import json


def last_metric(sandbox, function, name):
    lines = sandbox.cloud.functions.logs(function).splitlines()
    documents = [json.loads(line) for line in lines if '"_aws"' in line and f'"{name}"' in line]
    value = [each[name] for each in documents if each.get("Cluster") == sandbox.name][-1]
    return value[-1] if isinstance(value, list) else value
