"""What anything that is given a concurrent.futures.Executor may expect."""

import asyncio
import concurrent.futures
import itertools
import operator
import os
import threading
from concurrent.futures import CancelledError, ThreadPoolExecutor

import pytest
from support import TWO_WORKERS, Gate, until

from blockyard import Executor


def test_every_argument_is_the_functions_own(pool):
    assert isinstance(pool, concurrent.futures.Executor)
    future = pool.submit(dict, fn=1, self=2, resources=3, key=4)
    assert isinstance(future, concurrent.futures.Future)
    assert future.result() == {"fn": 1, "self": 2, "resources": 3, "key": 4}
    assert pool.submit(os.getpid).result() != os.getpid()


@pytest.mark.parametrize("options", [{}, {"chunksize": 7}, {"buffersize": 3}, {"chunksize": 4, "buffersize": 2}])
def test_map_gives_results_in_order(pool, options):
    assert list(pool.map(pow, range(50), itertools.repeat(2), **options)) == [n * n for n in range(50)]
    assert list(pool.map(abs, [], **options)) == []
    results = pool.map(operator.truediv, [1] * 30, range(-28, 2), **options)
    assert len(list(itertools.islice(results, 28))) == 28
    with pytest.raises(ZeroDivisionError):
        next(results)


def test_map_with_a_buffer_reads_an_endless_input(pool):
    assert list(itertools.islice(pool.map(abs, itertools.count(), buffersize=4), 10)) == list(range(10))
    with pytest.raises(ValueError, match="chunksize"):
        pool.map(abs, [1], chunksize=0)


def test_a_map_that_nobody_reads_still_runs(pool, tmp_path):
    gate = Gate(tmp_path)
    gate.open()
    pool.map(gate, "abcde")
    until(lambda: gate.started() == list("abcde"))


def test_a_map_that_times_out_cancels_what_has_not_started(pool, tmp_path):
    gate = Gate(tmp_path)
    results = pool.map(gate, "abcde", timeout=0.1)
    until(lambda: gate.started() == ["a", "b"])
    with pytest.raises(concurrent.futures.TimeoutError):
        next(results)
    until(lambda: pool.status()["tasks"]["waiting"] == 0)
    gate.open()
    until(lambda: pool.status()["tasks"]["running"] == 0)
    assert gate.started() == ["a", "b"]


def test_only_a_task_that_has_not_started_is_cancelled(pool, tmp_path):
    gate = Gate(tmp_path)
    first, second = gate.fill(pool)
    third = pool.submit(gate, "c")
    heard = []
    third.add_done_callback(heard.append)
    assert (first.running(), third.running()) == (True, False)
    assert (first.cancel(), third.cancel(), third.cancel()) == (False, True, True)
    assert third.cancelled()
    assert concurrent.futures.wait([third]).done == {third}
    with pytest.raises(CancelledError):
        third.result()

    until(lambda: (tmp_path / "started-b").read_text())
    assert second.stop()
    assert second.cancelled()
    assert not os.path.exists(f"/proc/{(tmp_path / 'started-b').read_text()}/cwd")
    gate.open()
    assert (first.result(), first.cancel(), first.stop(), first.running()) == ("a", False, False, False)
    assert (gate.started(), heard) == (["a", "b"], [third])


def test_a_task_that_was_sent_ahead_behind_a_slow_one_is_cancelled(pool, tmp_path):
    gate = Gate(tmp_path)

    def quick_at_first(name):
        return name and gate(name)

    list(pool.map(quick_at_first, [""] * 200))
    futures = [pool.submit(quick_at_first, str(n)) for n in range(20)]
    until(gate.started)
    cancelled = [future.cancel() for future in futures]
    gate.open()
    assert sum(cancelled) >= 17
    assert all(future.cancelled() or future.result() in gate.started() for future in futures)


def test_a_callback_may_submit_and_cancel(pool, tmp_path):
    gate = Gate(tmp_path)
    never = pool.submit(abs, concurrent.futures.Future())
    made = concurrent.futures.Future()
    pool.submit(gate, "a").add_done_callback(lambda _: made.set_result((never.cancel(), pool.submit(abs, -1))))
    gate.open()
    was_cancelled, later = made.result()
    assert (was_cancelled, later.result()) == (True, 1)


def test_several_threads_submit_at_once(pool):
    def work(factor):
        futures = [pool.options(priority=n % 2).submit(lambda n: n * factor, n) for n in range(100)]
        return sorted(future.result() for future in concurrent.futures.as_completed(futures))

    with ThreadPoolExecutor(6) as threads:
        assert list(threads.map(work, range(6))) == [[n * factor for n in range(100)] for factor in range(6)]


def test_asyncio_can_use_it(pool):
    async def main():
        return await asyncio.get_running_loop().run_in_executor(pool.options(retries=1), pow, 2, 5)

    assert asyncio.run(main()) == 32


def test_what_cannot_be_pickled_fails_only_its_own_task(pool):
    with pytest.raises(TypeError, match="pickle"):
        pool.submit(id, threading.Lock()).result()
    with pytest.raises(TypeError, match="A pool cannot be sent"):
        pool.submit(lambda: pool.status()).result()
    with pytest.raises(TypeError, match="'int' object is not callable"):
        pool.submit(1).result()
    assert pool.submit(abs, -1).result() == 1


def test_shutdown_cancels_those_that_wait_and_finishes_the_rest(tmp_path):
    gate = Gate(tmp_path)
    with Executor(TWO_WORKERS) as pool:
        running = gate.fill(pool)
        waiting = [pool.submit(gate, "c"), pool.submit(abs, running[0])]
        pool.shutdown(wait=False, cancel_futures=True)
        with pytest.raises(RuntimeError, match="cannot schedule new futures after shutdown"):
            pool.submit(abs, 1)
        until(lambda: all(future.cancelled() for future in waiting))
        gate.open()
    assert [future.result(0) for future in running] == ["a", "b"]
    assert gate.started() == ["a", "b"]
    pool.shutdown()
    assert pool.status()["tasks"].items() >= {"succeeded": 2, "cancelled": 2}.items()
