"""A stand-in kubelet: it asks for its certificates and registers its Node, and runs no pods."""

import threading
from base64 import b64decode, b64encode
from collections.abc import Callable, Sequence
from http import HTTPStatus
from typing import Any

from requorum_sandbox import namespaces, pki
from requorum_sandbox.api_client import ApiClient, ApiError
from requorum_sandbox.control_plane import PORT, ControlPlane
from requorum_sandbox.errors import NotYet
from requorum_sandbox.hardware import Machine
from requorum_sandbox.network import OBSERVER

CSRS = "/apis/certificates.k8s.io/v1/certificatesigningrequests"
CLIENT_SIGNER = "kubernetes.io/kube-apiserver-client-kubelet"
SERVING_SIGNER = "kubernetes.io/kubelet-serving"

_POLL = 0.3


def csr(name: str, signer: str, request: str, usages: Sequence[str]) -> dict[str, Any]:
    spec = {
        "signerName": signer,
        "request": b64encode(request.encode()).decode(),
        "usages": list(usages),
    }
    return {"metadata": {"name": name}, "spec": spec}


class Kubelet:
    """Files `client-<instance ID>` and, once that is issued, `serving-<instance ID>`."""

    def __init__(self, machine: Machine, plane: ControlPlane) -> None:
        self._machine = machine
        self._plane = plane
        self._name = machine.instance.private_dns_name
        self._user = f"system:node:{self._name}"
        self._stopped = threading.Event()
        with namespaces.inside(machine.link.namespace):
            threading.Thread(target=self._run, name="kubelet", daemon=True).start()

    def stop(self) -> None:
        self._stopped.set()

    def _run(self) -> None:
        instance = self._machine.instance
        # The name that aws-iam-authenticator gives an instance, with a bootstrapper's rights.
        bootstrap = self._plane.authority.issue(self._user, groups=["system:bootstrappers"])
        try:
            self._obtain(self._client("bootstrap", bootstrap), "client", CLIENT_SIGNER, "client")
            api = self._client("client")
            node = {
                # kubeadm waits a minute for this label before it marks a Node.
                "metadata": {"name": self._name, "labels": {"kubernetes.io/hostname": self._name}},
                "spec": {"providerID": f"aws:///{instance.zone}/{instance.id}"},
            }
            self._retry(lambda: _create(api, "/api/v1/nodes", node))
            hosts = [self._name, instance.private_ip]
            self._obtain(api, "serving", SERVING_SIGNER, "server", hosts)
        except (_Stopped, FileNotFoundError):  # the sandbox may have gone, files and all
            return

    def _obtain(
        self, api: ApiClient, purpose: str, signer: str, usage: str, hosts: Sequence[str] = ()
    ) -> None:
        stem = self._machine.root / f"kubelet-{purpose}"
        if stem.with_suffix(".crt").exists():
            return
        key = pki.new_key()
        request = pki.signing_request(key, self._user, ["system:nodes"], hosts)
        # A kubelet that was restarted has a new key, so its earlier request is of no use.
        attempts = self._machine.root / f"kubelet-{purpose}.attempts"
        earlier = int(attempts.read_text()) if attempts.exists() else 0
        attempts.write_text(str(earlier + 1))
        name = f"{purpose}-{self._machine.id}" + (f"-{earlier}" if earlier else "")
        wanted = csr(name, signer, request, ["digital signature", f"{usage} auth"])

        def issued() -> str:
            try:
                return str(api.call("GET", f"{CSRS}/{name}")["status"].get("certificate", ""))
            except ApiError as error:
                if error.status == HTTPStatus.NOT_FOUND:
                    _create(api, CSRS, wanted)
                return ""

        pki.Credential(b64decode(self._retry(issued)).decode(), pki.pem(key)).save(stem)

    def _client(self, purpose: str, credential: pki.Credential | None = None) -> ApiClient:
        stem = self._machine.root / f"kubelet-{purpose}"
        if credential:
            credential.save(stem)
        files = stem.with_suffix(".crt"), stem.with_suffix(".key")
        return ApiClient(self._plane.ca_file, files, (OBSERVER, PORT))

    def _retry(self, attempt: Callable[[], str]) -> str:
        said = ""
        while not self._stopped.is_set():
            try:
                if result := attempt():
                    return result
            except NotYet as problem:
                if said != (said := str(problem)):
                    with (self._machine.logs / "kubelet.log").open("a") as log:
                        print(said, file=log)
            self._stopped.wait(_POLL)
        raise _Stopped


class _Stopped(Exception):
    pass


def _create(api: ApiClient, path: str, body: dict[str, Any]) -> str:
    try:
        api.call("POST", path, body)
    except ApiError as error:
        if error.status != HTTPStatus.CONFLICT:
            raise
    return str(body["metadata"]["name"])
