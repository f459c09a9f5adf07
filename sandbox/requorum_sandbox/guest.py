"""An instance's agent process: the real agent, on a host that `units.py` supplies."""

import sys
from collections.abc import Callable
from multiprocessing.connection import Client
from typing import Any, cast

from requorum_agent.host import Host
from requorum_agent.main import run


class RemoteHost:
    def __init__(self, socket: str) -> None:
        self._socket = socket
        self.instance_id, self.state_folder, self.etcd_program = self.identity()

    def __getattr__(self, method: str) -> Callable[..., Any]:
        def call(*arguments: object, **keywords: object) -> Any:
            with Client(self._socket) as connection:
                connection.send((method, arguments, keywords))
                result = connection.recv()
            if isinstance(result, Exception):
                raise result
            return result

        return call


def main(socket: str, table: str) -> None:
    run(cast(Host, RemoteHost(socket)), table)


if __name__ == "__main__":
    main(*sys.argv[1:])
