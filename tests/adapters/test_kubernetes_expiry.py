"""The end of the kubeconfig's certificate, against a stand-in that serves empty lists."""

import json
import ssl
import threading
import time
from base64 import b64encode
from datetime import timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from requorum.adapters.keyring import Keyring
from requorum.adapters.kubernetes import KubernetesApi
from requorum.model.errors import Refused
from requorum_sandbox.pki import Authority
from tests.unit.cli.observed import CONFIG, DAY

CA = Authority("kubernetes")


class EmptyLists(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(self.server.status)
        self.end_headers()
        self.wfile.write(b'{"items": [], "metadata": {}}')


@pytest.fixture
def api(tmp_path):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(*CA.issue("api", hosts=["127.0.0.1"]).save(tmp_path / "api"))
    with HTTPServer(("127.0.0.1", 0), EmptyLists) as server:
        server.socket, server.status = context.wrap_socket(server.socket, server_side=True), 200
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def encoded(text):
    return b64encode(text.encode()).decode()


def certificate(days):
    made = CA.issue("requorum", lifetime=timedelta(days=days))
    return {"client-certificate-data": encoded(made.cert), "client-key-data": encoded(made.key)}


def view(api, user):
    url = f"https://127.0.0.1:{api.server_port}"
    cluster = {"server": url, "certificate-authority-data": encoded(CA.cert)}
    kubeconfig = {
        "clusters": [{"name": "prod", "cluster": cluster}],
        "users": [{"name": "other", "user": certificate(1)}, {"name": "own", "user": user}],
        "contexts": [{"name": "prod", "context": {"cluster": "prod", "user": "own"}}],
        "current-context": "prod",
    }
    patient = CONFIG.but(timers=CONFIG.timers.but(probe=20))
    return KubernetesApi(Keyring(lambda name: json.dumps(kubeconfig))).view(patient, [])


def test_the_view_says_when_the_current_users_certificate_expires(api):
    assert round((view(api, certificate(9)).client_expires - time.time()) / DAY) == 9
    assert view(api, {"token": "abc"}).client_expires is None


def test_a_refusal_names_an_expired_certificate(api):
    api.status = 401
    with pytest.raises(Refused, match=r"client certificate expired on \d{4}-"):
        view(api, certificate(-1))
    with pytest.raises(Refused) as refusal:
        view(api, certificate(9))
    assert "expired" not in str(refusal.value)
