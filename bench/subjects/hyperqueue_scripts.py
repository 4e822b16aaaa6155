"""Takes SCRIPT and COUNT. Runs the script under HyperQueue for each n below COUNT, with its stdout in out/N.txt.

Its server listens on every address and is dialled by the host's name, so the caller gives this its own namespaces.
"""

import os
import socket
import subprocess
import sys
import time
from multiprocessing import active_children, get_context
from multiprocessing.connection import Connection
from pathlib import Path

from hyperqueue import Client, Job, LocalCluster
from hyperqueue.cluster import WorkerConfig


def serve(parent: Connection) -> None:
    with LocalCluster(os.path.abspath("server")):
        parent.send("ready")
        parent.recv()


def work(parent: Connection) -> None:
    """The package starts a worker only beside a server, so this one is sent to the other's address."""
    cluster = LocalCluster(os.path.abspath("unused"))
    Path("unused/hq-current").unlink()
    Path("unused/hq-current").symlink_to(Path("server/hq-current").resolve())
    cluster.start_worker(WorkerConfig(cores=2))
    parent.send("ready")
    parent.recv()


def main(script: str, count: int) -> None:
    socket.sethostname("127.0.0.1")
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    # As with the `hq` program, each has its own process. Forking tasks would otherwise slow the server and the client.
    context = get_context("fork")
    for part in (serve, work):
        ours, theirs = context.Pipe()
        context.Process(target=part, args=(theirs,)).start()
        theirs.close()
        ours.recv()
    job = Job(default_workdir=os.getcwd())
    for n in range(count):
        job.program(["sh", "-c", script], env={"n": str(n)}, stdout=f"out/{n}.txt", stderr=None)
    Client("server").submit(job)
    # Its own wait asks only once a second, which would count against it.
    for output in (Path(f"out/{n}.txt") for n in range(count)):
        while not (output.exists() and output.stat().st_size):
            time.sleep(0.01)


if __name__ == "__main__":
    try:
        main(sys.argv[1], int(sys.argv[2]))
    finally:
        for child in active_children():
            child.kill()
