"""Works through a graph, a few names at a time. It knows only what needs what."""

import threading
from collections.abc import Callable
from typing import Generic

from tfstages.model.needs import Name, Needs, backwards
from tfstages.terraform import runner_lock


def work_through(
    needs: Needs[Name], work: Callable[[Name], object], at_once: int, stops_all: Callable[[BaseException], bool]
) -> dict[Name, BaseException]:
    """Works on each name once all that it needs is done, earliest first. Returns what was raised, in the graph's order.

    What needs a name that raised never starts. After an error that `stops_all`, nothing does. Nothing is interrupted.
    """
    queue = _Queue(needs, work, stops_all)
    workers = min(at_once, len(needs))
    # Work within a parallel run counts as the one that it is part of.
    if workers <= 1 or runner_lock.is_taking_turns():
        while queue.ready:
            queue.do_next()
    else:
        threads = [threading.Thread(target=queue.serve, daemon=True) for _ in range(workers)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    return {name: queue.errors[name] for name in needs if name in queue.errors}


class _Queue(Generic[Name]):
    """The names that are ready, waiting or failed, which the workers share."""

    def __init__(
        self, needs: Needs[Name], work: Callable[[Name], object], stops_all: Callable[[BaseException], bool]
    ) -> None:
        self._work = work
        self._stops_all = stops_all
        self._positions = {name: position for position, name in enumerate(needs)}
        self._unmet = {name: set(needed) for name, needed in needs.items()}
        self._needed_by = backwards(self._unmet)
        self._turn = threading.Condition(threading.Lock())
        self._under_way = 0
        self._is_stopped = False
        self.ready = {name for name, unmet in self._unmet.items() if not unmet}
        self.errors: dict[Name, BaseException] = {}

    def serve(self) -> None:
        with runner_lock.taking(self._turn):
            while self._turn.wait_for(lambda: self.ready or not self._under_way) and self.ready:
                self._under_way += 1
                self.do_next()
                self._under_way -= 1
                self._turn.notify_all()

    def do_next(self) -> None:
        self.ready.remove(name := min(self.ready, key=self._positions.__getitem__))
        try:
            self._work(name)
        except BaseException as error:
            self.errors[name] = error
            self._is_stopped |= self._stops_all(error)
        else:
            for later in self._needed_by[name]:
                self._unmet[later].remove(name)
                if not self._unmet[later]:
                    self.ready.add(later)
        if self._is_stopped:
            self.ready.clear()
