"""The sandbox evaluates IAM conditions as AWS documents them."""

import pytest

from requorum_sandbox.cloud.policy import Need, grants, statements
from requorum_sandbox.errors import SandboxError

ALLOW = {"Effect": "Allow", "Action": "s3:Get*", "Resource": "arn:aws:s3:::b/*"}


def allowed(*policy, action="s3:GetObject", resource="arn:aws:s3:::b/k", **keys):
    parsed = statements("policy", {"Statement": list(policy)})
    return bool(grants(parsed, Need(action, resource, keys), {"aws:userid": ["me"]}))


def test_nothing_is_allowed_unless_granted_and_a_deny_wins():
    assert allowed(ALLOW, action="S3:getobject")
    assert not allowed()
    assert not allowed(ALLOW, action="s3:PutObject")
    assert not allowed(ALLOW, resource="arn:aws:s3:::B/k")
    assert not allowed(ALLOW, ALLOW | {"Effect": "Deny"})


@pytest.mark.parametrize(
    ("operator", "wanted", "values", "holds"),
    [
        ("StringEquals", ["a", "b"], ["b"], True),
        ("StringEquals", "a*", ["ab"], False),
        ("StringEquals", "a", [], False),
        ("StringEqualsIfExists", "a", [], True),
        ("StringEqualsIfExists", "a", ["b"], False),
        ("StringNotEquals", ["a", "b"], ["b"], False),
        ("StringNotEquals", "a", [], True),
        ("StringEquals", "${aws:userid}", ["me"], True),
        ("StringLike", "${aws:unknown}*", ["me"], False),
        ("ForAllValues:StringLike", "a*", ["a1", "a2"], True),
        ("ForAllValues:StringLike", "a*", ["a1", "b"], False),
        ("ForAllValues:StringLike", "a*", [], True),
        ("ForAnyValue:StringLike", "a*", ["a1", "b"], True),
        ("ForAnyValue:StringNotLike", "a*", [], False),
        ("Bool", True, ["true"], True),
        ("Null", "true", [], True),
        ("Null", "true", ["a"], False),
    ],
)
def test_conditions(operator, wanted, values, holds):
    assert allowed(ALLOW | {"Condition": {operator: {"KEY": wanted}}}, key=values) is holds


@pytest.mark.parametrize("more", [{"NotAction": "s3:*"}, {"Condition": {"IpAddress": {"k": "v"}}}])
def test_what_cannot_be_evaluated_is_refused_rather_than_ignored(more):
    with pytest.raises(SandboxError, match="cannot evaluate"):
        allowed(ALLOW | more)
