"""Python executors with 2 warm workers each. Those that listen do so on 127.0.0.1 only."""

import contextlib
import json
import os
import statistics
import sys
import time
from pathlib import Path

LOOPBACK = "127.0.0.1"


def same(value):
    return value


def run_true(_index):
    import subprocess

    return subprocess.run(["/bin/true"], check=True).returncode


def relax_water(seed):
    """Gives the CPU time of the calculation itself."""
    began = time.process_time()
    from ase.build import molecule
    from ase.calculators.emt import EMT
    from ase.optimize import BFGS

    atoms = molecule("H2O")
    atoms.rattle(0.05, seed=seed)
    atoms.calc = EMT()
    BFGS(atoms, logfile=None).run(fmax=0.05)
    return time.process_time() - began


def submitting_each(executor):
    return lambda fn, items: [future.result() for future in [executor.submit(fn, item) for item in items]]


# Each peer gives a function that runs `fn` on every item and returns the results, by the peer's own fastest way.


@contextlib.contextmanager
def parsl_peer():
    import parsl
    from parsl.executors import HighThroughputExecutor
    from parsl.providers import LocalProvider

    provider = LocalProvider(init_blocks=1, max_blocks=1)
    executor = HighThroughputExecutor(address=LOOPBACK, max_workers_per_node=2, provider=provider)
    # Its default log takes several lines a task.
    with parsl.load(parsl.Config(executors=[executor], usage_tracking=0, initialize_logging=False)):
        apps = {fn: parsl.python_app(fn) for fn in (same, run_true)}
        yield lambda fn, items: [future.result() for future in [apps[fn](item) for item in items]]


@contextlib.contextmanager
def dask_peer():
    from distributed import Client, LocalCluster

    cluster = LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host=LOOPBACK,
        dashboard_address=f"{LOOPBACK}:0",
        worker_dashboard_address=f"{LOOPBACK}:0",
        scheduler_kwargs={"dashboard": False},
    )
    with cluster, Client(cluster) as client:
        yield lambda fn, items: client.gather(client.map(fn, items, pure=False))


@contextlib.contextmanager
def executorlib_peer():
    from executorlib import SingleNodeExecutor
    from executorlib.standalone.interactive.communication import SocketInterface

    # It has no setting for this, and would listen on every interface.
    SocketInterface.bind_to_random_port = lambda self: self._socket.bind_to_random_port(f"tcp://{LOOPBACK}")
    options = {"block_allocation": True, "disable_dependencies": True, "hostname_localhost": True}
    with SingleNodeExecutor(max_workers=2, **options) as executor:
        yield submitting_each(executor)


@contextlib.contextmanager
def standard_peer():
    from concurrent.futures import ProcessPoolExecutor

    with ProcessPoolExecutor(2) as executor:
        yield submitting_each(executor)


@contextlib.contextmanager
def blockyard_peer():
    sys.path.insert(0, str(Path(__file__).parents[2] / "python"))
    from blockyard import Executor

    with Executor({"local": {"workers": {"max_workers_per_node": 2}}}) as executor:
        yield submitting_each(executor)


def cpu_seconds(pid):
    """Of a process and all below it, whether or not they have ended."""
    ticks = Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].split()[11:15]
    children = [child for file in Path(f"/proc/{pid}/task").glob("*/children") for child in file.read_text().split()]
    return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK") + sum(map(cpu_seconds, children))


def figure(name, value):
    print("FIGURE", name, value, flush=True)


def seconds(action, *args):
    began = time.perf_counter()
    action(*args)
    return time.perf_counter() - began


def main(peer, sizes):
    with globals()[f"{peer}_peer"]() as run_all:
        assert run_all(same, [1]) == [1]
        figure("startup", 0)
        for name, fn in (("functions", same), ("python", same), ("commands", run_true)):
            if count := sizes.get(name):
                run_all(fn, range(count // 10))
                figure(name, count / seconds(run_all, fn, range(count)))
        for name in {"ase", "ase-overhead"} & set(sizes):
            run_all(relax_water, range(sizes[name] // 10 + 4))
            before = cpu_seconds("self")
            inside = sum(run_all(relax_water, range(sizes[name])))
            spent = cpu_seconds("self") - before
            assert spent > 0.9 * inside, "the workers are not below this process"
            figure(name, 1000 * (spent if name == "ase" else spent - inside) / sizes[name])
        if count := sizes.get("latency"):
            for index in range(count // 10):
                run_all(same, [index])
            figure("latency", 1000 * statistics.median(seconds(run_all, same, [index]) for index in range(count)))


if __name__ == "__main__":
    main(sys.argv[1], json.loads(sys.argv[2]))
