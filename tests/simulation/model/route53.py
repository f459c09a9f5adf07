"""A hosted zone, and the resolvers in front of it."""

from requorum.model.errors import Conflict
from requorum.model.observation import RecordSet


class Route53:
    def __init__(self, world):
        self.world, self.clock = world, world.clock
        self.records = {}
        self.resolved = {}
        # How long resolvers go on serving the old address.
        self.cache_time = 0.0
        # In a crowded zone a page holds one of the cluster's names.
        self.crowded = False
        self._pages = 0

    def put(self, name, kind, values, ttl=10):
        self._set(RecordSet(name=name, type=kind, ttl=ttl, values=tuple(values)))

    def values(self, name, kind="A"):
        record = self.records.get((name, kind))
        return record.values if record else ()

    def _set(self, record):
        self.records[record.name, record.type] = record
        if record.type == "A" and self.cache_time:
            self.clock.after(self.cache_time, self._resolve, record.name)
        elif record.type == "A":
            self._resolve(record.name)

    def _resolve(self, name):
        self.resolved[name] = self.values(name)
        self.world.rewire()

    def read(self, keys):
        return {key: self.records[key] for key in keys if key in self.records}

    def sample(self, keys):
        names = sorted({name for name, _ in keys})
        self._pages += 1
        unread = frozenset(names) - {names[self._pages % len(names)]} if self.crowded else ()
        return self.read(key for key in keys if key[0] not in unread), frozenset(unread)

    def apply(self, step):
        for swap in step.swaps:
            if self.records.get((swap.new.name, swap.new.type)) != swap.old:
                raise Conflict(f"InvalidChangeBatch: {swap.new.name} has changed")
        for swap in step.swaps:
            self._set(swap.new)
