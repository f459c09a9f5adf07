"""The steady writer's own process, where a busy sandbox cannot add to the stalls it measures.

It prints `ack NUMBER TIME` for each acknowledged write. When it needs another endpoint it prints
`next`, and reads one from its input.
"""

import http.client
import json
import os
import ssl
import sys
import time
from collections.abc import Callable
from itertools import count
from pathlib import Path
from urllib.parse import urlsplit

Put = Callable[[str, str], object]

_PAUSE = 0.02
_ETCD_TIMEOUT = 0.5
_KUBERNETES_TIMEOUT = 2


def _etcd(url: str) -> Put:
    import grpc

    def file(variable: str) -> bytes | None:
        return Path(os.environ[variable]).read_bytes() if variable in os.environ else None

    # A pooled connection would bring its back-off along.
    options = [("grpc.use_local_subchannel_pool", 1), ("grpc.enable_retries", 0)]
    address = urlsplit(url)
    if address.scheme == "https":
        files = (file(f"ETCDCTL_{part}") for part in ("CACERT", "KEY", "CERT"))
        channel = grpc.secure_channel(address.netloc, grpc.ssl_channel_credentials(*files), options)
    else:
        channel = grpc.insecure_channel(address.netloc, options)
    call = channel.unary_unary("/etcdserverpb.KV/Put")

    def put(name: str, value: str) -> object:
        key = f"/{name}"
        # PutRequest {key: 1, value: 2}. Both are shorter than 128 bytes.
        request = f"\x0a{len(key):c}{key}\x12{len(value):c}{value}"
        return call(request.encode(), timeout=_ETCD_TIMEOUT)

    return put


def _kubernetes(url: str) -> Put:
    context = ssl.create_default_context(cafile=os.environ["KUBE_CA"])
    context.load_cert_chain(os.environ["KUBE_CERT"], os.environ["KUBE_KEY"])
    connection = http.client.HTTPSConnection(
        urlsplit(url).netloc, context=context, timeout=_KUBERNETES_TIMEOUT
    )

    def put(name: str, value: str) -> None:
        body = json.dumps({"metadata": {"name": name}, "data": {"value": value}})
        headers = {"Content-Type": "application/json"}
        connection.request("POST", "/api/v1/namespaces/default/configmaps", body, headers)
        reply = connection.getresponse()
        reply.read()
        if reply.status != http.HTTPStatus.CREATED:
            raise OSError(f"HTTP {reply.status}")

    return put


def main(kind: str, prefix: str) -> None:
    connect = {"etcd": _etcd, "kubernetes": _kubernetes}[kind]
    put: Put | None = None
    for number in count():
        if put is None:
            print("next", flush=True)
            put = connect(input())
        try:
            put(f"{prefix}{number}", str(number))
        except Exception:  # whatever went wrong, the write was not acknowledged
            put = None
        else:
            print("ack", number, time.monotonic(), flush=True)
        time.sleep(_PAUSE if kind == "etcd" else 5 * _PAUSE)


if __name__ == "__main__":
    main(*sys.argv[1:])
