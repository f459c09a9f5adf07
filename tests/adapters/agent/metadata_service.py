"""A stand-in, on loopback, for an instance's metadata service with IMDSv2 required."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

DOCUMENT = json.dumps({"instanceId": "i-0123456789abcdef0", "region": "eu-west-1"})
TOKEN = "session-token"


@contextmanager
def serving(document=DOCUMENT, gives_tokens=True):
    """Yields the variables that point a client at it, and the requests that it has had."""
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_PUT(self):
            asked = self.path == "/latest/api/token"
            lifetime = self.headers["X-aws-ec2-metadata-token-ttl-seconds"]
            self.answer(200 if asked and lifetime and gives_tokens else 403, TOKEN)

        def do_GET(self):
            if self.headers["X-aws-ec2-metadata-token"] != TOKEN:
                self.answer(401, "")
            else:
                known = self.path == "/latest/dynamic/instance-identity/document"
                self.answer(200 if known else 404, document)

        def answer(self, status, body):
            requests.append(self.command)
            self.send_response(status)
            self.end_headers()
            self.wfile.write(body.encode() if status == 200 else b"")

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            endpoint = f"http://127.0.0.1:{server.server_port}/"
            yield {"AWS_EC2_METADATA_SERVICE_ENDPOINT": endpoint}, requests
        finally:
            server.shutdown()
