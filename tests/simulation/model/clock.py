"""Virtual time: a queue of events, and tasks that sleep on it."""

import heapq

from greenlet import getcurrent, greenlet

EPOCH = 1_800_000_000.0


class Clock:
    def __init__(self):
        self.now = EPOCH
        self._queue = []
        self._count = 0
        self._horizon = EPOCH

    def after(self, seconds, action, *args):
        self._count += 1
        heapq.heappush(self._queue, (self.now + seconds, self._count, action, args))

    def spawn(self, task):
        greenlet(task).switch()

    def sleep(self, seconds):
        """Let the world go on. Outside a task, that means running it."""
        task, until = getcurrent(), self.now + seconds
        if task.parent is None:
            self.run(seconds)
        elif until <= self._horizon and not (self._queue and self._queue[0][0] <= until):
            self.now = until
        else:
            self.after(seconds, task.switch)
            task.parent.switch()

    def run(self, seconds, until=None):
        """Run for `seconds`, or up to the first event after which `until()` holds."""
        queue = self._queue
        self._horizon = end = self.now + seconds
        while not (until and until()):
            if not queue or queue[0][0] > end:
                self.now = end
                return False
            self.now, _, action, args = heapq.heappop(queue)
            action(*args)
        return True
