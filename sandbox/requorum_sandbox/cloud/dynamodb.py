"""moto's DynamoDB, with idempotent transactions and without the work that grows with the table."""

import base64
import copy
import functools
import json
import re
from collections import defaultdict
from collections.abc import Callable
from typing import Any

from moto.core.responses import ActionResult
from moto.dynamodb.models.dynamo_type import DynamoType
from moto.dynamodb.responses import DynamoHandler, DynamoResult

from requorum_sandbox.cloud.account import AwsError, Json
from requorum_sandbox.cloud.endpoint import HttpReply

_JSON = "application/x-amz-json-1.0"


class Responder(DynamoHandler):
    def serialized(self, action_result: ActionResult) -> Any:
        """Items that are read are in the wire's shape already, and agents read all the time."""
        read = self._get_action() in ("Query", "GetItem", "BatchGetItem")
        result = action_result.result
        if not (read and isinstance(action_result, DynamoResult) and isinstance(result, dict)):
            return super().serialized(action_result)
        present = {key: value for key, value in result.items() if value is not None}
        body = json.dumps(present, default=lambda binary: base64.b64encode(binary).decode())
        return 200, {"Content-Type": _JSON}, body


class Tables:
    """The caller holds the service's lock."""

    def __init__(self) -> None:
        self._transactions: dict[str, tuple[Json, HttpReply]] = {}

    def call(self, tables: Json, action: str, p: Json, run: Callable[[], HttpReply]) -> HttpReply:
        if action == "TransactWriteItems":
            return self._transact(tables, p, run)
        if action == "Query" and "IndexName" not in p and p.get("TableName") in tables:
            return _query(tables[p["TableName"]], p, run)
        return run()

    def _transact(self, tables: Json, p: Json, run: Callable[[], HttpReply]) -> HttpReply:
        if (token := p.get("ClientRequestToken")) in self._transactions:
            params, reply = self._transactions[token]
            if params != p:
                raise AwsError("IdempotentParameterMismatchException", "The token was used before.")
            return reply
        updated: dict[str, list[Json]] = defaultdict(list)
        for update in (item["Update"] for item in p["TransactItems"] if "Update" in item):
            updated[update["TableName"]].append(update["Key"])
        for name, table in tables.items():
            # For its rollback moto copies the whole table.
            table.__deepcopy__ = functools.partial(_rollback_copy, table, updated[name])
        try:
            reply = run()
        finally:
            for table in tables.values():
                table.__dict__.pop("__deepcopy__", None)
        if token and reply.status == 200:
            self._transactions[token] = (p, reply)
        return reply


def _query(table: Any, p: Json, run: Callable[[], HttpReply]) -> HttpReply:
    """moto sorts the whole table for every query, so it is shown the one partition only."""
    whole, keys = table.items, map(DynamoType, partition_values(table.hash_key_attr, p))
    table.items = {key: whole[key] for key in keys if key in whole}
    try:
        return run()
    finally:
        table.items = whole


def _rollback_copy(table: Any, updated: list[Json], _memo: object) -> Any:
    """Puts and deletes replace items. Only updates change one in place, and need a copy."""
    saved = object.__new__(type(table))
    vars(saved).update(vars(table))
    saved.items = defaultdict(dict, {key: copy.copy(held) for key, held in table.items.items()})
    for key in updated:
        holder, place = saved.items, DynamoType(key.get(table.hash_key_attr, {"S": ""}))
        if table.range_key_attr in key:
            holder, place = holder.get(place, {}), DynamoType(key[table.range_key_attr])
        if place in holder:
            holder[place] = copy.deepcopy(holder[place])
    return saved


def partition_values(key: str, p: Json) -> list[Json]:
    if item := p.get("Key") or p.get("Item"):
        return [item[key]] if key in item else []
    if key in p.get("KeyConditions", {}):
        return list(p["KeyConditions"][key]["AttributeValueList"])
    names, values = p.get("ExpressionAttributeNames", {}), p.get("ExpressionAttributeValues", {})
    equalities = re.findall(r"([#\w]+)\s*=\s*(:\w+)", p.get("KeyConditionExpression", ""))
    return [values[v] for name, v in equalities if names.get(name, name) == key and v in values]
