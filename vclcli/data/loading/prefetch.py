"""Produces the next items of an iterator in a thread, while the caller works on the current one."""

import threading
from collections.abc import Generator, Iterator
from queue import SimpleQueue
from typing import TypeVar

_Item = TypeVar("_Item")

ITEMS_AHEAD = 2


def prefetch(items: Iterator[_Item]) -> Generator[_Item]:
    """Yields the same items, and raises the same error. Closing the generator waits for the thread to end.

    It uses no executor, since those refuse work once the program's main thread has finished.
    """
    results: SimpleQueue[_Item | BaseException] = SimpleQueue()
    room = threading.Semaphore(ITEMS_AHEAD)
    is_closed = threading.Event()

    def produce() -> None:
        try:
            while room.acquire() and not is_closed.is_set():
                results.put(next(items))
        except BaseException as error:
            results.put(error)

    thread = threading.Thread(target=produce, name="vcl-prefetch", daemon=True)
    thread.start()
    try:
        while not isinstance(result := results.get(), StopIteration):
            if isinstance(result, BaseException):
                raise result
            room.release()
            yield result
    finally:
        is_closed.set()
        room.release()
        thread.join()
