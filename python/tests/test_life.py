"""How a pool ends, and that it leaves nothing behind."""

import os
import signal
import sys
from concurrent.futures import BrokenExecutor

import pytest
from support import TWO_WORKERS, Gate, processes_in, until

from blockyard import BlockyardError, EngineLost, Executor

BUSY = """
    import os, sys, time
    from blockyard import Executor

    def work():
        open("started", "w").close()
        time.sleep(1000)

    pool = Executor()
    futures = [pool.submit(work) for _ in range(50)]
"""


def wait_until_started(folder):
    until((folder / "started").exists)
    assert any("manager" in command for _, command in processes_in(folder))


@pytest.mark.parametrize(
    ("number", "ending"),
    [
        (signal.SIGINT, "with pool: futures[0].result()"),
        (signal.SIGINT, "with pool: pass"),
        (signal.SIGINT, "futures[0].result()"),
        (signal.SIGKILL, "futures[0].result()"),
    ],
)
def test_a_signal_ends_the_jobs(program, tmp_path, number, ending):
    process = program(f"{BUSY}\n    {ending}")
    wait_until_started(tmp_path)
    os.killpg(process.pid, number)
    assert process.wait() == -number
    if number == signal.SIGINT:
        assert not any("manager" in command for _, command in processes_in(tmp_path))
    until(lambda: not processes_in(tmp_path))


def test_a_forked_child_does_not_keep_the_pool_alive(program, tmp_path):
    process = program(f"{BUSY}\n    if os.fork() == 0: os.chdir('/')\n    sys.stdin.read()")
    wait_until_started(tmp_path)
    process.terminate()
    until(lambda: not processes_in(tmp_path))


def test_an_uncaught_exception_cancels_the_rest(program, tmp_path):
    process = program(f"{BUSY}\n    input()\n    raise KeyError('mine')")
    wait_until_started(tmp_path)
    assert process.communicate("\n")[1].endswith("KeyError: 'mine'\n")
    assert not processes_in(tmp_path)


def test_an_interrupt_that_is_caught_leaves_the_pool_running(program, tmp_path):
    """A notebook interrupts a cell in this way: by a signal to the kernel's process group."""
    process = program("""
        import os, time
        from blockyard import Executor

        def work():
            open("started", "w").close()
            while not os.path.exists("open"): time.sleep(0.02)
            return "finished"

        pool = Executor()
        future = pool.submit(work)
        try:
            future.result()
        except KeyboardInterrupt:
            open("open", "w").close()
        print(future.result(), pool.submit(abs, -1).result())
    """)
    wait_until_started(tmp_path)
    os.killpg(process.pid, signal.SIGINT)
    assert process.communicate() == ("finished 1\n", "")


def test_a_program_that_ends_finishes_its_tasks_and_hears_of_unread_failures(program, tmp_path):
    process = program("""
        from blockyard import Executor
        pool = Executor()
        pool.submit(int, "seen").exception()
        pool.submit(int, "unseen")
        Executor().run("sleep 0.5; touch done")
    """)
    stderr = process.communicate()[1]
    assert process.returncode == 0
    assert "1 of the tasks failed" in stderr and "'unseen'" in stderr
    assert (tmp_path / "done").exists()
    assert not processes_in(tmp_path)


def test_every_future_fails_when_the_engine_dies(tmp_path):
    gate = Gate(tmp_path)
    pool = Executor(TWO_WORKERS, work_dir=tmp_path, run_dir=tmp_path / "run", lease="1s")
    futures = [*gate.fill(pool), pool.submit(gate, "c"), pool.run("true")]
    futures.append(pool.submit(abs, futures[0]))
    pool._session.link.process.kill()
    for future in futures:
        assert isinstance(future.exception(), EngineLost)
    with pytest.raises(BrokenExecutor, match="killed by signal 9"):
        pool.submit(abs, 1)
    pool.shutdown()
    gate.open()
    until(lambda: not processes_in(tmp_path))


def test_without_node_the_error_says_how_to_get_it(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(sys, "executable", str(tmp_path / "python"))
    with pytest.raises(BlockyardError, match=r"no `node` on the PATH.*conda install -c conda-forge nodejs"):
        Executor()
    (tmp_path / "node").write_text("#!/bin/sh\necho v18.19.0\n")
    (tmp_path / "node").chmod(0o755)
    with pytest.raises(BlockyardError, match=r"is v18\.19\.0.*20\.19 or later"):
        Executor()
