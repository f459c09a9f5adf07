"""The stack's table, in moto on loopback."""

from contextlib import contextmanager

import boto3
from moto.server import ThreadedMotoServer


@contextmanager
def table():
    """Yields the variables that point an agent at it, and a client."""
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    url = f"http://127.0.0.1:{server.get_host_and_port()[1]}"
    secrets = {"aws_access_key_id": "key", "aws_secret_access_key": "secret"}
    client = boto3.client("dynamodb", "eu-west-1", endpoint_url=url, **secrets)
    client.create_table(
        TableName="requorum",
        KeySchema=[
            {"AttributeName": "pk", "KeyType": "HASH"},
            {"AttributeName": "sk", "KeyType": "RANGE"},
        ],
        AttributeDefinitions=[{"AttributeName": key, "AttributeType": "S"} for key in ("pk", "sk")],
        BillingMode="PAY_PER_REQUEST",
    )
    try:
        yield {"AWS_ENDPOINT_URL": url} | {k.upper(): v for k, v in secrets.items()}, client
    finally:
        client.delete_table(TableName="requorum")
        server.stop()
