import json

import pytest

from requorum.model.errors import Refused, Unavailable
from requorum_agent.aws import Aws
from tests.adapters.agent.table import table

pytestmark = pytest.mark.servers

STOP = {"cluster": "c", "instance_id": "i-a", "generation": 1, "duties": {"m": {"action": "stop"}}}


def test_mail_from_a_newer_stack_is_used_as_far_as_it_is_understood(monkeypatch):
    with table() as (variables, client):
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        mail = Aws("i-a", "requorum", "eu-west-1")

        def post(key, body):
            item = {"pk": "instance#i-a", "sk": key, "body": json.dumps(body)}
            client.put_item(TableName="requorum", Item={k: {"S": v} for k, v in item.items()})

        post("assignment", STOP | {"novelty": 1})
        post("grant#m", {"ca": 5})
        assert (mail.read().assignment.duties["m"].action, mail.read().grants) == ("stop", {})

        for newer in ({"format": 2}, {"duties": {"m": {"action": "dance"}}}):
            post("assignment", STOP | newer)
            with pytest.raises(Refused, match="upgrade the agent"):
                mail.read()

        with pytest.raises(Unavailable, match="ResourceNotFound"):
            Aws("i-a", "other", "eu-west-1").read()
