"""The simulated AWS account.

moto runs DynamoDB, S3, SQS, SNS and Secrets Manager, and reads and writes the wire protocols. It
does not serve EC2, Auto Scaling and Route 53, because a repair depends on just what it leaves out
of them: states that take time, attachment rules, lifecycle hooks, replacements, events and
compare-and-swap. Nearly every call would need correcting, and loading its EC2 would add over a
second to every sandbox. A call that is not simulated fails with `UnsupportedOperation`.
"""

from requorum_sandbox.cloud.access import Denial
from requorum_sandbox.cloud.account import AwsError
from requorum_sandbox.cloud.calls import Call, Match
from requorum_sandbox.cloud.cloud import Cloud
from requorum_sandbox.cloud.faults import Fault
from requorum_sandbox.cloud.route53 import Resolution
from requorum_sandbox.cloud.stack import Stack
from requorum_sandbox.cloud.worker import Invocation

__all__ = [
    "AwsError",
    "Call",
    "Cloud",
    "Denial",
    "Fault",
    "Invocation",
    "Match",
    "Resolution",
    "Stack",
]
