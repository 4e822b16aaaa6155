import concurrent.futures
import functools
import itertools
import os
import signal
import sys
import time
from concurrent.futures import Future
from pathlib import Path

import numpy as np
import pytest
from support import Gate, until

from blockyard import BlockyardError, CommandResult, Executor, RemoteTraceback


class Diverged(Exception):
    def __init__(self, step, energy):
        super().__init__(f"diverged at step {step}")
        self.energy = energy


def relax(step):
    raise Diverged(step, 1e9)


def test_tasks_take_turns_at_a_limit(tmp_path):
    node = {"provider": {"type": "local", "cores_per_node": 4, "oversubscribe": True}}
    with Executor({"a": node, "b": node}, limits={"abaqus_Seat": 1}, work_dir=tmp_path) as pool:
        seated = pool.options(uses={"abaqus_Seat": 1}, executor=("b", "a"))
        runs = [seated.run("mkdir seat; sleep 0.05; rmdir seat") for _ in range(4)]
        assert [run.result().exit_code for run in runs] == [0] * 4
        assert code_of(pool.options(uses={"abaqus_Seat": 2}).submit(abs, 1)) == "NEVER_FITS"


def code_of(future):
    error = future.exception()
    assert isinstance(error, BlockyardError)
    return error.code


def test_an_exception_has_its_own_type_and_the_remote_traceback(pool):
    error = pool.submit(relax, 7).exception()
    assert (type(error), str(error), error.energy) == (Diverged, "diverged at step 7", 1e9)
    assert isinstance(error.__cause__, RemoteTraceback)
    assert f'File "{__file__}", line {relax.__code__.co_firstlineno + 1}, in relax' in str(error.__cause__)
    assert f'File "{__file__}", line ' in str(pool.submit(lambda: 1 / 0).exception().__cause__)
    assert pool.submit(sys.exit, 3).exception().code == 3

    missing = pool.submit(__import__, "no_such_package").exception()
    assert isinstance(missing, ModuleNotFoundError)
    assert sys.executable in str(missing.__cause__)


def test_a_segfault_costs_one_task(pool):
    def fragile(n):
        return os.kill(os.getpid(), signal.SIGSEGV) if n == 150 else n

    futures = [pool.submit(fragile, n) for n in range(300)]
    assert code_of(futures.pop(150)) == "WORKER_CRASHED"
    assert [future.result() for future in futures] == [n for n in range(300) if n != 150]


def test_a_function_carries_on_from_its_checkpoint(pool):
    def count():
        folder = Path(os.environ["BLOCKYARD_CHECKPOINT_DIR"])
        with open(folder / "count", "a") as file:
            file.write("x")
        if (folder / "count").read_text() != "xxx":
            (folder / "unfinished").touch()
        return os.environ["BLOCKYARD_RESTARTS"]

    assert pool.options(checkpoint=True).submit(count).result() == "2"
    assert code_of(pool.options(checkpoint={"max_restarts": 1}).submit(count)) == "TASK_TIMEOUT"


def test_options_reach_the_task(pool, tmp_path):
    there = pool.options(cwd=tmp_path / "new", env={"SEED": "7"}).options(stdout=tmp_path / "out")
    assert there.submit(lambda: print(os.environ["SEED"]) or os.getcwd()).result() == str(tmp_path / "new")
    assert (tmp_path / "out").read_text() == "7\n"
    assert pool.submit(os.getenv, "SEED").result() is None
    assert code_of(pool.options(resources={"walltime": "200ms"}).submit(time.sleep, 60)) == "TASK_TIMEOUT"
    assert code_of(pool.options(resources={"cores": np.int64(9999)}).submit(abs, 1)) == "NEVER_FITS"

    def flaky():
        if not (tmp_path / "tried").exists():
            (tmp_path / "tried").touch()
            raise OSError
        return "again"

    assert pool.options(retries=1).submit(flaky).result() == "again"
    assert pool.options(init="export SET_UP=yes", python=sys.executable).submit(os.getenv, "SET_UP").result() == "yes"


def test_mistakes_are_named_as_they_were_typed(pool):
    with pytest.raises(BlockyardError, match=r"max_node_loses.*max_node_losses"):
        pool.options(max_node_loses=1)
    with pytest.raises(BlockyardError, match=r"cores_per_nod\b.*cores_per_node") as raised:
        Executor({"cpu": {"provider": {"type": "slurm", "cores_per_nod": 4}}})
    assert raised.value.code == "INVALID_CONFIG"
    with pytest.raises(BlockyardError, match="Pass `run_dir`"):
        pool.options(key="a").submit(abs, 1).result()
    with pytest.raises(BlockyardError, match="one key"):
        pool.options(key="a").map(abs, [1, 2])
    with pytest.raises(BlockyardError, match="made on a worker"):
        pool.submit(Executor).result()


def test_commands(pool, tmp_path):
    assert pool.run(["echo", "$HOME; *", tmp_path]).result() == CommandResult(f"$HOME; * {tmp_path}\n", "", 0)
    assert pool.run("echo no >&2; exit 3", check=False).result() == CommandResult("", "no\n", 3)
    error = pool.run("echo no >&2; exit 3").exception()
    assert (error.code, error.exit_code, error.stderr) == ("COMMAND_FAILED", 3, "no\n")
    assert pool.submit(lambda done: done.stdout, pool.run("echo 1")).result() == "1\n"
    assert code_of(pool.run(["sleep", 1])) == "INVALID_TASK"


def test_what_a_function_prints_is_shown(pool, capsys):
    pool.submit(lambda: print("out") or print("err", file=sys.stderr)).result()
    assert capsys.readouterr() == ("out\n", "err\n")


def test_futures_are_waited_for_at_any_depth(pool, tmp_path):
    gate = Gate(tmp_path)
    slow, quick, foreign = pool.submit(gate, "a"), pool.submit(np.arange, 3), Future()
    quick.result()
    copied = [0]
    joined = pool.submit(lambda *args, **kwargs: (args, kwargs), {"in": [slow, slow]}, copied, other=foreign)
    copied.append(1)
    assert pool.submit(np.sum, quick).result() == 3
    foreign.set_result("foreign")
    gate.open()
    assert joined.result() == (({"in": ["a", "a"]}, [0]), {"other": "foreign"})
    assert functools.reduce(lambda last, _: pool.submit(lambda n: n + 1, last), range(50), 0).result() == 50


def test_a_task_shares_the_fate_of_its_argument(pool):
    assert isinstance(pool.submit(abs, pool.submit(abs, pool.submit(relax, 1))).exception(), Diverged)
    first = pool.submit(abs, Future())
    second = pool.submit(abs, first)
    assert first.cancel()
    until(second.cancelled)


def test_a_shared_value_is_copied_when_shared_and_for_each_task(pool):
    array = np.ones(500_000)
    shared = pool.share(array)
    array[:] = 0

    def spoil(weights):
        weights["w"] *= 2
        return weights["w"].sum()

    assert list(pool.map(spoil, [{"w": shared}] * 6)) == [1e6] * 6
    assert pool.submit(lambda: shared.sum()).result() == 5e5
    assert pool.submit(len, pool.share("dropped at once")).result() == 15
    with pytest.raises(TypeError, match="cannot hold"):
        pool.share([shared])


def test_large_values_pass_and_those_over_the_limit_are_refused(pool):
    data = os.urandom(3_000_000)
    assert pool.submit(bytes, data).result() == data
    assert code_of(pool.submit(len, bytes(257 * 2**20))) == "PAYLOAD_TOO_LARGE"


def test_map_reads_large_items_only_as_they_are_needed(pool, tmp_path):
    gate = Gate(tmp_path)
    gate.fill(pool)
    read = itertools.count()
    with pytest.raises(concurrent.futures.TimeoutError):
        pool.map(len, (bytes(2**24 + next(read)) for _ in range(1000)), timeout=3)
    gate.open()
    assert next(read) < 12
