import itertools
import threading

import pytest

from vclcli.data.loading.prefetch import ITEMS_AHEAD, prefetch


def test_items_arrive_in_order_and_then_the_error():
    def items():
        yield from range(20)
        raise OSError("The disk is gone.")

    assert list(prefetch(iter(range(20)))) == list(range(20))
    stream = prefetch(items())
    assert list(itertools.islice(stream, 20)) == list(range(20))
    with pytest.raises(OSError, match="The disk is gone"):
        next(stream)


def test_a_thread_works_a_few_items_ahead_until_it_is_closed():
    threads, is_ahead = [], threading.Event()

    def items():
        for number in itertools.count():
            threads.append(threading.current_thread())
            if number == ITEMS_AHEAD:
                is_ahead.set()
            yield number

    stream = prefetch(items())
    assert next(stream) == 0
    assert is_ahead.wait(60)
    stream.close()
    assert len(threads) == ITEMS_AHEAD + 1
    assert not threads[0].is_alive()
