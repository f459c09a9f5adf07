"""The members' hashes of their keys and values."""

from requorum.model.base import EtcdId, Frozen, Unknown


class Digest(Frozen):
    """One member's answer for one revision."""

    # None if the member lacks that revision even after a linearizable read: it has lost writes.
    hash: int | None
    # A hash covers the history since the last compaction, so it compares only where this is equal.
    compacted: int = 0


class Comparison(Frozen):
    cluster_id: EtcdId
    revision: int
    # A member that is missing here was not asked.
    digests: dict[EtcdId, Digest | Unknown]

    @property
    def is_whole(self) -> bool:
        return len(self.known) == len(self.digests)

    @property
    def known(self) -> dict[EtcdId, Digest]:
        return {m: digest for m, digest in self.digests.items() if isinstance(digest, Digest)}
