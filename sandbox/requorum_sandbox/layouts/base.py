"""What a layout decides."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any

from requorum_sandbox.hardware import Machine

if TYPE_CHECKING:
    from requorum_sandbox.sandbox import Sandbox


class Layout(ABC):
    """The sandbox deploys the stack and stores the secrets. Then it calls `provision`, uploads
    `cluster_file` and, unless it is to start empty, calls `found`."""

    def __init__(self, sandbox: "Sandbox") -> None:
        self.sandbox = sandbox
        self.options = sandbox.options

    @abstractmethod
    def provision(self) -> None:
        """Create the volumes, records and groups."""

    @abstractmethod
    def cluster_file(self) -> dict[str, Any]: ...

    @abstractmethod
    def boot(self, machine: Machine) -> None:
        """Start what the image and user data would. It must not wait for the AWS endpoint."""

    @abstractmethod
    def found(self) -> None:
        """Set the first etcd going. The sandbox then waits until the cluster is healthy."""

    @abstractmethod
    def seats(self) -> dict[str, Machine | None]:
        """Each slot, with the machine that clients would now reach for it."""

    @abstractmethod
    def endpoints(self, etcd: str) -> dict[str, str]:
        """Each slot's client URL."""

    def api_endpoints(self) -> list[str]:
        """The client URLs that the API server is started with."""
        return list(self.endpoints("main").values())

    def runs_api(self, machine: Machine) -> bool:
        """Whether the machine gets a kubelet and answers on the API's port."""
        return machine.instance.group is not None

    def address_of(self, name: str) -> str | None:
        """For a name that the machines keep among themselves, outside the hosted zone."""
        return None

    def furnish_kubernetes(self) -> None:  # noqa: B027
        """Create what the installer would have, once the API server is up."""

    def check(self) -> None:  # noqa: B027
        """Raise `NotYet` for whatever else this layout needs before it counts as healthy."""
