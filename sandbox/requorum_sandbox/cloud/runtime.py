"""A Lambda runtime: `python runtime.py module.function` serves the Runtime API's invocations.

It stands in for awslambdaric, which the sandbox does not depend on, and imports only the standard
library so that it adds nothing to a cold start.
"""

import http.client
import importlib
import json
import os
import sys
import time
import traceback
from typing import Any

_BASE = "/2018-06-01/runtime"


class _Context:
    identity = client_context = tenant_id = None

    def __init__(self, headers: http.client.HTTPMessage) -> None:
        self.aws_request_id = headers["Lambda-Runtime-Aws-Request-Id"]
        self.invoked_function_arn = headers["Lambda-Runtime-Invoked-Function-Arn"]
        self.function_name = os.environ["AWS_LAMBDA_FUNCTION_NAME"]
        self.function_version = os.environ["AWS_LAMBDA_FUNCTION_VERSION"]
        self.memory_limit_in_mb = os.environ["AWS_LAMBDA_FUNCTION_MEMORY_SIZE"]
        self.log_group_name = os.environ["AWS_LAMBDA_LOG_GROUP_NAME"]
        self.log_stream_name = os.environ["AWS_LAMBDA_LOG_STREAM_NAME"]
        self._deadline = int(headers["Lambda-Runtime-Deadline-Ms"])

    def get_remaining_time_in_millis(self) -> int:
        return max(0, self._deadline - int(time.time() * 1000))


def _failure(error: Exception) -> dict[str, Any]:
    traceback.print_exception(error)
    return {
        "errorMessage": str(error),
        "errorType": type(error).__name__,
        "stackTrace": traceback.format_tb(error.__traceback__),
    }


def serve(handler_name: str) -> None:
    api = http.client.HTTPConnection(os.environ["AWS_LAMBDA_RUNTIME_API"])

    def post(path: str, body: str) -> None:
        sys.stdout.flush()
        sys.stderr.flush()
        api.request("POST", f"{_BASE}/{path}", body.encode())
        api.getresponse().read()

    sys.path.insert(0, os.environ["LAMBDA_TASK_ROOT"])
    module, _, name = handler_name.rpartition(".")
    try:
        handler = getattr(importlib.import_module(module.replace("/", ".")), name)
    except Exception as error:
        post("init/error", json.dumps(_failure(error)))
        return
    while True:
        api.request("GET", f"{_BASE}/invocation/next")
        invocation = api.getresponse()
        event, context = invocation.read(), _Context(invocation.headers)
        try:
            outcome, body = "response", json.dumps(handler(json.loads(event), context))
        except Exception as error:
            outcome, body = "error", json.dumps(_failure(error))
        post(f"invocation/{context.aws_request_id}/{outcome}", body)


if __name__ == "__main__":
    serve(sys.argv[1])
