"""What every model shares."""

from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, StringConstraints

# etcd's IDs are unsigned 64-bit numbers, which JSON readers round. They stay in the form that
# etcdctl prints (lower-case hex, no padding) everywhere outside the etcd adapter.
EtcdId = Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{1,16}$")]

# Seconds since the epoch.
Time = float

Tls = Literal["mutual", "server", "none"]


class Frozen(BaseModel):
    # Validators are built on first use: a cold start pays only for the models that it meets.
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    def but(self, **changes: Any) -> Self:
        """A copy with some fields changed."""
        return self.model_copy(update=changes)


class Tolerant(Frozen):
    """Exchanged between versions that are upgraded separately, so new fields are ignored."""

    model_config = ConfigDict(extra="ignore")


class Unknown(Frozen):
    """A read that failed. It never means empty or absent."""

    cause: str


def quorum(voters: int) -> int:
    return voters // 2 + 1
