"""Which instance this is, by IMDSv2."""

import http.client
import json
import re
import urllib.request
from collections.abc import Mapping
from dataclasses import dataclass

from requorum.model.errors import Refused, Unavailable

_ENDPOINTS = {"ipv4": "http://169.254.169.254", "ipv6": "http://[fd00:ec2::254]"}
_TIMEOUT = 2


@dataclass(frozen=True)
class Identity:
    instance_id: str
    region: str


def identity(environment: Mapping[str, str]) -> Identity:
    """Follows the AWS SDKs' own variables, so that identity and credentials have one source."""
    if environment.get("AWS_EC2_METADATA_DISABLED", "").lower() == "true":
        raise Refused("the agent needs the metadata service; unset AWS_EC2_METADATA_DISABLED")
    mode = environment.get("AWS_EC2_METADATA_SERVICE_ENDPOINT_MODE", "").lower()
    default = _ENDPOINTS.get(mode, _ENDPOINTS["ipv4"])
    base = (environment.get("AWS_EC2_METADATA_SERVICE_ENDPOINT") or default).rstrip("/")
    token = _call("PUT", f"{base}/latest/api/token", {"X-aws-ec2-metadata-token-ttl-seconds": "60"})
    text = _call(
        "GET",
        f"{base}/latest/dynamic/instance-identity/document",
        {"X-aws-ec2-metadata-token": token.strip()},
    )
    try:
        document = json.loads(text)
        if re.fullmatch(r"i-[0-9a-f]+", document["instanceId"]) and document["region"]:
            return Identity(document["instanceId"], document["region"])
    except (ValueError, LookupError, TypeError):
        pass
    raise Unavailable("the metadata service gave no instance ID and region")


def _call(method: str, url: str, headers: dict[str, str]) -> str:
    # A proxy would answer with its own instance's identity.
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    request = urllib.request.Request(url, method=method, headers=headers)
    try:
        with opener.open(request, timeout=_TIMEOUT) as response:
            return str(response.read(65536).decode())
    except (OSError, http.client.HTTPException) as error:
        raise Unavailable(f"the metadata service refused {method} {url}: {error}") from None
    except ValueError:
        raise Unavailable("the metadata service's answer is not IMDSv2's") from None
