"""The cluster files in the stack's bucket."""

from contextlib import closing
from typing import TYPE_CHECKING

from botocore.exceptions import ClientError

from requorum.adapters.aws import Clients, code_of, translated
from requorum.model.errors import BadInput, NotRegistered

if TYPE_CHECKING:
    from requorum.model.config import ClusterConfig

FOLDER = "clusters/"
SUFFIX = ".yaml"
_MAX_NAME = 63


class BucketClusters:
    def __init__(self, clients: Clients, bucket: str) -> None:
        self._clients = clients
        self._bucket = bucket
        self._loaded: dict[str, tuple[str, ClusterConfig]] = {}

    def names(self) -> list[str]:
        return self.listing()[0]

    def listing(self) -> tuple[list[str], list[str]]:
        """The clusters' names, and the keys in their folder that can be no cluster's file."""
        names, strays = [], []
        with translated("list the cluster files"):
            pages = self._clients.s3.get_paginator("list_objects_v2")
            for page in pages.paginate(Bucket=self._bucket, Prefix=FOLDER):
                for key in (item["Key"] for item in page.get("Contents", [])):
                    name = key.removeprefix(FOLDER).removesuffix(SUFFIX)
                    if key.endswith(SUFFIX) and 0 < len(name) <= _MAX_NAME and "/" not in name:
                        names.append(name)
                    elif key != FOLDER:
                        strays.append(key)
        return names, strays

    def load(self, name: str) -> "ClusterConfig":
        # The sweep only lists, and need not pay for YAML and the models.
        from requorum import cluster_file

        key = f"{FOLDER}{name}{SUFFIX}"
        etag, config = self._loaded.get(name, ("", None))
        with translated(f"read {key}"):
            try:
                if config is None:
                    found = self._clients.s3.get_object(Bucket=self._bucket, Key=key)
                else:
                    found = self._clients.s3.get_object(
                        Bucket=self._bucket, Key=key, IfNoneMatch=etag
                    )
            except ClientError as error:
                if config is not None and code_of(error) in ("304", "NotModified"):
                    return config
                if code_of(error) == "NoSuchKey":
                    raise NotRegistered(
                        f"cluster: there is no {key} in {self._bucket}; "
                        "check the name, or run requorum register"
                    ) from None
                raise
            with closing(found["Body"]) as body:
                cluster_file.check_size(found["ContentLength"])
                # Read whole: only then does botocore notice a reply that was cut short.
                data = body.read()
        config = cluster_file.parse(data)
        if config.name != name:
            raise BadInput(f"name: {key} says {config.name}; make the two the same, in lower case")
        self._loaded[name] = (found["ETag"], config)
        return config
