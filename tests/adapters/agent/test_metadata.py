import pytest

from requorum.model.errors import Refused, Unavailable
from requorum_agent.ec2 import metadata
from tests.adapters.agent.metadata_service import serving


def test_the_identity_is_read_with_a_token_and_past_any_proxy(monkeypatch):
    with serving() as (environment, requests), serving() as (proxy, proxied):
        monkeypatch.setenv("http_proxy", proxy["AWS_EC2_METADATA_SERVICE_ENDPOINT"])
        identity = metadata.identity(environment)

    assert identity == metadata.Identity("i-0123456789abcdef0", "eu-west-1")
    assert (requests, proxied) == (["PUT", "GET"], [])


def test_there_is_no_falling_back_to_imdsv1():
    with serving(gives_tokens=False) as (environment, requests):
        with pytest.raises(Unavailable, match="403"):
            metadata.identity(environment)
        assert requests == ["PUT"]


@pytest.mark.parametrize("document", ["<html>", "[]", '{"instanceId": "../x", "region": "r"}'])
def test_a_wrong_document_is_no_identity(document):
    with serving(document) as (environment, _), pytest.raises(Unavailable, match="no instance ID"):
        metadata.identity(environment)


def test_a_disabled_metadata_service_is_not_called():
    with serving() as (environment, requests):
        with pytest.raises(Refused, match="AWS_EC2_METADATA_DISABLED"):
            metadata.identity(environment | {"AWS_EC2_METADATA_DISABLED": "true"})
        assert requests == []
