import contextlib
import os
import signal
import subprocess
import sys
import textwrap

import pytest
from support import TWO_WORKERS

from blockyard import Executor

# Node 20 reads these certificates at every start, which triples its cost.
os.environ.pop("NODE_EXTRA_CA_CERTS", None)
# A shell has its background jobs ignore Ctrl-C, and the programs that are tested would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def pool(tmp_path_factory):
    with Executor(TWO_WORKERS, work_dir=tmp_path_factory.mktemp("work")) as pool:
        yield pool
        pool.shutdown(stop_running=True)


@pytest.fixture
def program(tmp_path):
    """Starts a script in `tmp_path`, in a process group of its own, as a shell would."""
    with contextlib.ExitStack() as started:

        def start(source, *args):
            (tmp_path / "main.py").write_text(textwrap.dedent(source))
            pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
            command = [sys.executable, "-Bu", "main.py", *args]
            process = subprocess.Popen(command, cwd=tmp_path, text=True, start_new_session=True, **pipes)
            started.enter_context(process)
            started.callback(process.kill)
            return process

        yield start


@pytest.fixture
def output_of(program):
    """Runs a script that must succeed."""

    def run(source, *args):
        process = program(source, *args)
        stdout, stderr = process.communicate()
        assert process.returncode == 0, stderr
        return stdout

    return run
