"""Calls to the Kubernetes API with one identity, from the calling thread's network."""

import http.client
import json
import ssl
from pathlib import Path
from typing import Any

from requorum_sandbox.errors import NotYet


class ApiError(NotYet):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(f"HTTP {status}: {message}")
        self.status = status


class ApiClient:
    def __init__(self, ca: Path, files: tuple[Path, Path], server: tuple[str, int]) -> None:
        self._context = ssl.create_default_context(cafile=ca)
        self._context.load_cert_chain(*files)
        self._server = server

    def call(self, method: str, path: str, body: object = None) -> Any:
        connection = http.client.HTTPSConnection(*self._server, context=self._context, timeout=10)
        try:
            content = None if body is None else json.dumps(body)
            connection.request(method, path, content, {"Content-Type": "application/json"})
            reply = connection.getresponse()
            text = reply.read().decode()
        except (OSError, http.client.HTTPException) as error:
            raise NotYet(f"{method} {path}: {error}") from error
        finally:
            connection.close()
        if reply.status >= http.HTTPStatus.BAD_REQUEST:
            raise ApiError(reply.status, text[-400:])
        return json.loads(text) if text.startswith("{") else text
