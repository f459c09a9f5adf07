"""The real adapters, built from the function's environment and kept for the life of its process.

Imports are inside the functions on purpose. The event functions run for every instance in the
account, and must not load what only a repair needs.
"""

import os
import threading
import time
from collections.abc import Callable
from functools import cache, partial
from math import inf
from typing import TYPE_CHECKING, Any, cast

from requorum.adapters import deadlines
from requorum.adapters.aws.clients import Clients
from requorum.adapters.aws.functions import Function
from requorum.adapters.deadlines import ALERTS, LAST, bounded
from requorum.model.errors import Refused

if TYPE_CHECKING:
    from aws_lambda_powertools.utilities.typing import LambdaContext

    from requorum.adapters.aws.clusters import BucketClusters
    from requorum.adapters.aws.snapshots import S3Snapshots
    from requorum.adapters.etcd.members import EtcdMembers
    from requorum.adapters.keyring import Keyring
    from requorum.model.requests import Wake
    from requorum.model.vetting import Candidate
    from requorum.ports import (
        Changes,
        Credentials,
        Etcd,
        Kubernetes,
        OldBackups,
        Pki,
        Ports,
        Rehearsals,
        Snapshots,
    )
    from requorum.workflows.copy_watch import SecondBucket
    from requorum.workflows.ownership import SoleClusters
    from requorum.workflows.pager import PagerPorts
    from requorum.workflows.wake import Waker


def setting(name: str) -> str:
    if not (value := os.environ.get(f"REQUORUM_{name}")):
        raise Refused(f"REQUORUM_{name} is not set; deploy the function from template.yaml")
    return value


def deadline(context: "LambdaContext", at_most: float = inf) -> float:
    """Bounds every later call of this invocation. Returns when to start winding up."""
    return deadlines.begin(min(context.get_remaining_time_in_millis() / 1000, at_most))


@cache
def clients() -> Clients:
    return Clients()


def _repair() -> Function:
    return Function(clients(), setting("REPAIR_FUNCTION"))


def _snapshot() -> Function:
    return Function(clients(), setting("SNAPSHOT_FUNCTION"))


@cache
def waker() -> "Waker":
    from requorum.adapters.aws.routes import TableRoutes
    from requorum.workflows.wake import Waker

    routes = TableRoutes(clients(), setting("TABLE"))
    starts = _repair().start, _snapshot().start
    waker = Waker(routes.clusters_of, *starts, time.sleep, routes.clusters_awaiting)
    return bounded(waker, "wake", LAST)


@cache
def _files() -> "BucketClusters":
    from requorum.adapters.aws.clusters import BucketClusters

    return BucketClusters(clients(), setting("BUCKET"))


def clusters() -> "BucketClusters":
    return bounded(_files(), "clusters")


class Stack:
    """What `operate` asks of the rest of the stack."""

    def clusters(self) -> list[str]:
        return clusters().names()

    def wake(self, wake: "Wake") -> None:
        bounded(_repair(), "repair").start(wake.model_dump(mode="json", exclude_defaults=True))

    def examine(self, cluster: str) -> dict[str, Any]:
        return _repair().ask({"examine": cluster})

    def lend(self, key: str, cluster: str) -> None:
        from requorum.adapters.aws.lending import lend

        lend(clients().s3, setting("BUCKET"), key, cluster)

    def vet(self, candidate: "Candidate") -> dict[str, Any]:
        from requorum.adapters.trial import Trial
        from requorum.workflows.vet import vet

        trial = Trial({name: text.get_secret_value() for name, text in candidate.secrets.items()})
        return vet(ports(), _sole_clusters(False).require_sole, trial, candidate)


@cache
def _keyring() -> "Keyring":
    from requorum.adapters.aws.secrets import read_secret
    from requorum.adapters.keyring import Keyring

    return Keyring(partial(read_secret, clients()))


@cache
def members() -> "EtcdMembers":
    from requorum.adapters.etcd.members import EtcdMembers

    return EtcdMembers(_keyring())


@cache
def archive() -> "S3Snapshots":
    from requorum.adapters.aws.snapshots import S3Snapshots

    transfers = S3Snapshots(lambda: clients().s3_transfer, setting("BUCKET"), _snapshot().start)
    return bounded(transfers, "snapshots")


def second_bucket() -> "SecondBucket | None":
    if not (name := os.environ.get("REQUORUM_COPY_BUCKET")):
        return None
    from requorum.adapters.aws.replicas import S3Replicas

    return bounded(S3Replicas(lambda: clients().s3, setting("BUCKET"), name), "copy", ALERTS)


def _snapshots() -> "Snapshots":
    from requorum.adapters.aws.snapshots import S3Snapshots

    return S3Snapshots(lambda: clients().s3, setting("BUCKET"), _snapshot().start)


def _changes() -> "Changes":
    from requorum.adapters.aws.changes import S3Changes

    return S3Changes(lambda: clients().s3, setting("BUCKET"))


def _old_backups() -> "OldBackups":
    from requorum.adapters.aws.old_backups import S3OldBackups

    return S3OldBackups(lambda: clients().s3_transfer, setting("BUCKET"))


def _rehearsals() -> "Rehearsals":
    from requorum.adapters.aws.rehearsals import StackRehearsals
    from requorum.adapters.aws.table import Table

    table = Table(clients(), setting("TABLE"))
    return StackRehearsals(lambda: clients().s3, setting("BUCKET"), table, _snapshot().start)


def _runbook() -> str:
    return os.environ.get("REQUORUM_RUNBOOK", "")


@cache
def pager_ports() -> "PagerPorts":
    from requorum.adapters.aws import alarms
    from requorum.adapters.aws.deliveries import TableDeliveries
    from requorum.adapters.aws.rehearsals import S3Rehearsals
    from requorum.adapters.aws.secrets import read_secret
    from requorum.adapters.aws.store import TableStore
    from requorum.adapters.receivers.secret import receivers
    from requorum.adapters.runtime import Process
    from requorum.adapters.telemetry import logger
    from requorum.model.origin import Origin
    from requorum.workflows.pager import PagerPorts

    origin = Origin.of(setting("TOPIC"), setting("STACK"), _runbook())
    return PagerPorts(
        runtime=Process(),
        deliveries=bounded(TableDeliveries(clients(), setting("TABLE")), "deliveries", LAST),
        receivers=partial(receivers, partial(read_secret, clients(), setting("PAGER")), origin),
        read_cluster=bounded(TableStore(clients(), setting("TABLE")), "store").read,
        firing=partial(bounded(alarms, "alarms").firing, clients()),
        rehearsals=bounded(S3Rehearsals(lambda: clients().s3, setting("BUCKET")), "proofs").list,
        warn=logger.warning,
    )


def _pki() -> "Pki":
    from requorum.adapters.pki.signing import SecretPki

    return SecretPki(_keyring())


def _kubernetes() -> "Kubernetes":
    from requorum.adapters.kubernetes.api import KubernetesApi

    return KubernetesApi(_keyring())


def _credentials() -> "Credentials":
    from requorum.adapters.credentials.port import StoredCredentials

    return StoredCredentials(clients(), _keyring())


class _OnFirstUse:
    def __init__(self, build: Callable[[], object]) -> None:
        self._build = build
        self._built: object = None
        self._building = threading.Lock()

    def __getattr__(self, name: str) -> Any:
        with self._building:
            if self._built is None:
                self._built = self._build()
        return getattr(self._built, name)


@cache
def _sole_clusters(records: bool) -> "SoleClusters":
    from requorum.adapters.aws.compute import Ec2
    from requorum.adapters.aws.deeds import TableDeeds
    from requorum.workflows.ownership import SoleClusters

    deeds = TableDeeds(clients(), setting("TABLE"))
    return SoleClusters(_files(), deeds, Ec2(clients()), records=records)


@cache
def ports(*, writes_deeds: bool = False) -> "Ports":
    from requorum.adapters.aws.balancers import LoadBalancers
    from requorum.adapters.aws.compute import Ec2
    from requorum.adapters.aws.dns import Route53
    from requorum.adapters.aws.notifications import AwsNotifications
    from requorum.adapters.aws.scaling import AutoScaling
    from requorum.adapters.aws.store import TableStore
    from requorum.adapters.runtime import Process
    from requorum.ports import Ports

    notifications = AwsNotifications(clients(), setting("TOPIC"), setting("STACK"), _runbook())
    credentials = cast("Credentials", _OnFirstUse(_credentials))
    return Ports(
        runtime=Process(),
        clusters=bounded(_sole_clusters(writes_deeds), "clusters"),
        store=bounded(TableStore(clients(), setting("TABLE")), "store", LAST),
        compute=bounded(Ec2(clients()), "compute"),
        scaling=bounded(AutoScaling(clients()), "scaling"),
        dns=bounded(Route53(clients()), "dns"),
        etcd=bounded(cast("Etcd", _OnFirstUse(members)), "etcd"),
        pki=bounded(cast("Pki", _OnFirstUse(_pki)), "pki", local=["parse"]),
        kubernetes=bounded(cast("Kubernetes", _OnFirstUse(_kubernetes)), "kubernetes"),
        snapshots=bounded(cast("Snapshots", _OnFirstUse(_snapshots)), "snapshots"),
        notifications=bounded(notifications, "notifications", ALERTS, local=["log", "measure"]),
        balancers=bounded(LoadBalancers(clients()), "balancers"),
        changes=bounded(cast("Changes", _OnFirstUse(_changes)), "changes"),
        old_backups=bounded(cast("OldBackups", _OnFirstUse(_old_backups)), "old_backups"),
        rehearsals=bounded(cast("Rehearsals", _OnFirstUse(_rehearsals)), "rehearsals"),
        credentials=bounded(credentials, "credentials", local=["hints_at_move"]),
    )
