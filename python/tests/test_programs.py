"""Functions of `__main__`, a program's own modules, and resuming."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import blockyard


def test_a_function_is_sent_as_it_is_at_each_submit(output_of):
    output = output_of("""
        from blockyard import Executor

        scale, table = 2, [1]
        def helper(n): return n * scale
        def scaled(n, extra=0, *, more=0): return helper(n) + extra + more
        def looked_up(): return table[0]
        def counter():
            count = 0
            def read(): return count
            for count in (1, 2): yield read

        class Point:
            def size(self): return scale

        with Executor() as pool:
            def show(fn, *args): print(pool.submit(fn, *args).result(), end=" ")
            show(scaled, 1)
            scale = 3
            show(scaled, 1)
            def helper(n): return -n
            show(scaled, 1)
            scaled.__defaults__ = (10,)
            show(scaled, 1)
            scaled.__kwdefaults__["more"] = 100
            show(scaled, 1)
            show(looked_up)
            table[0] = 5
            show(looked_up)
            for read in counter(): show(read)
            point = pool.submit(Point).result()
            scale = 4
            print(type(point) is Point, point.size())
    """)
    assert output == "2 3 -1 9 109 1 5 1 2 True 4\n"


def test_a_warm_worker_keeps_neither_a_shared_value_nor_an_old_class(output_of):
    output = output_of("""
        from blockyard import Executor

        class Settings: kelvin = 0
        def kelvin(*_): return Settings.kelvin
        def grow():
            items.append(1)
            return len(items)

        with Executor({"one": {"workers": {"max_workers_per_node": 1}}}) as pool:
            items = pool.share([])
            print([pool.submit(grow).result() for _ in range(3)])
            print([pool.submit(kelvin).result() for Settings.kelvin in (300, 400, 300, 400)])
            older = pool.share(Settings())
            Settings.kelvin = 500
            print(pool.submit(kelvin, older).result(), pool.submit(lambda s, _: s.kelvin, Settings(), older).result())
    """)
    assert output == "[1, 1, 1]\n[300, 400, 300, 400]\n500 500\n"


def test_own_modules_are_sent_and_follow_a_reload(output_of, tmp_path):
    (tmp_path / "chem").mkdir()
    (tmp_path / "chem/__init__.py").write_text("def energy():\n    from . import units\n    return units.EV\n")
    (tmp_path / "chem/units.py").write_text("EV = 27\n")
    (tmp_path / "model.py").write_text("def version(): return 1\n")
    (tmp_path / "late.py").write_text("VALUE = 'late'\n")
    output = output_of("""
        import importlib, pathlib, shutil
        import chem, model
        from blockyard import Executor

        def lazy():
            import late
            return late.VALUE

        with Executor(work_dir="/") as pool:
            print(pool.submit(model.version).result())
            shutil.rmtree("chem")
            pathlib.Path("model.py").write_text("def version(): return 22")
            print(pool.submit(chem.energy).result(), pool.submit(model.version).result())
            importlib.reload(model)
            print(pool.submit(model.version).result(), pool.submit(lazy).result())
    """)
    assert output == "1\n27 1\n22 late\n"


RESUMED = """
    import dataclasses, enum, sys
    import numpy as np
    import model
    from blockyard import Executor

    @dataclasses.dataclass
    class Settings:
        names: set
        basis: object = enum.Enum("Basis", "small large").small

    def noted(name, *values):
        with open("ran", "a") as file: file.write(name + " ")
        return {"name": name, "count": len(values)}

    def modelled(): return noted("modelled", model.energy())
    def constant(): return noted("constant", CONSTANT)

    with Executor(run_dir="run") as pool:
        def keyed(name, *values): return pool.options(key=name).submit(noted, name, *values)
        keyed("same", Settings({"a", "b", "c", "d"}), np.arange(3), pool.share({"x", "y", "z"}), lambda: 1)
        keyed("shared", pool.share(np.full(3, float(sys.argv[1]))))
        keyed("after", pool.submit(str, sys.argv[1]))
        keyed("after-keyed", keyed("first"))
        pool.options(key="modelled").submit(modelled)
        pool.options(key="constant").submit(constant)
        print(list(pool.options(key=lambda name: f"item-{name}").map(noted, ["x", sys.argv[1]]))[0])
"""


def test_a_keyed_task_runs_again_only_if_it_has_changed(output_of, tmp_path):
    def ran(argument="1", constant="1", energy="1", above=""):
        (tmp_path / "ran").write_text("")
        (tmp_path / "model.py").write_text(f"{above}def part(): return {energy}\ndef energy(): return part()\n")
        assert output_of(above + RESUMED.replace("CONSTANT", constant), argument) == "{'name': 'x', 'count': 0}\n"
        return sorted((tmp_path / "ran").read_text().split())

    assert ran() == ["1", "after", "after-keyed", "constant", "first", "modelled", "same", "shared", "x"]
    assert ran(above="\n\n") == []
    assert ran(argument="2", constant="2", energy="2") == ["2", "after", "constant", "modelled", "shared"]

    command = [sys.executable, "-m", "blockyard", "results", "--run-dir", "run"]
    results = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stdout
    assert {"name": "same", "count": 4} in [json.loads(line)["value"] for line in results.splitlines()]


INDIRECT = """
    import importlib
    import chem, model
    from blockyard import Executor

    def by_name(name): return getattr(model, name)()
    def passed(module): return module.energy()
    def imported(name): return importlib.import_module(name).energy()
    def lazy():
        import late
        return late.VALUE

    with Executor(run_dir="run") as pool:
        calls = [by_name, "energy"], [passed, model], [imported, "model"], [lazy], [chem.energy], [model.pick, "energy"]
        print([pool.options(key=f"call-{n}").submit(*call).result() for n, call in enumerate(calls)])
        print(pool.options(key="apart").submit(lambda: model.apart()).result())
"""


def test_an_edit_counts_however_a_keyed_task_reaches_it(output_of, tmp_path):
    (tmp_path / "chem").mkdir()
    (tmp_path / "chem/__init__.py").write_text("def energy():\n    from .units import EV\n    return EV\n")
    (tmp_path / "late.py").write_text("from deep import VALUE\n")
    model = "import os\ndef pick(name): return globals()[name]()\ndef apart(): return os.getpid()\n"
    apart = set()
    for value in (1, 2):
        (tmp_path / "chem/units.py").write_text(f"EV = {value}\n")
        (tmp_path / "deep.py").write_text(f"VALUE = {value}\n")
        (tmp_path / "model.py").write_text(f"{model}def energy(): return {value}\n")
        values, pid = output_of(INDIRECT).splitlines()
        assert values == str([value] * 6)
        apart.add(pid)
    assert len(apart) == 1


def test_a_result_of_a_module_edited_after_its_import_is_not_taken_for_the_old_one(output_of, tmp_path):
    script = """
        import pathlib, sys
        sys.dont_write_bytecode = False
        import model
        from blockyard import Executor

        for text in sys.argv[1:]: pathlib.Path("model.py").write_text(text)
        with Executor(run_dir="run") as pool: print(pool.options(key="energy").submit(model.energy).result())
    """
    source = "EV = 1\ndef energy(): return EV\n"
    (tmp_path / "model.py").write_text(source)
    assert output_of(script, source.replace("1", "99")) == "99\n"
    (tmp_path / "model.py").write_text(source)
    assert output_of(script) == "1\n"


def test_the_nodes_need_only_python_but_of_the_same_version(pool, tmp_path):
    bare = tmp_path / "bare"
    bare.write_text(f'#!/bin/sh\nexec "{sys.executable}" -S "$@"\n')
    bare.chmod(0o755)
    assert pool.options(python=bare).submit(lambda: sys.flags.no_site).result() == 1

    # A stand-in for another release: this one, which says that it is.
    (tmp_path / "sitecustomize.py").write_text("import sys\nsys.version_info = (3, 99, 0, 'final', 0)\n")
    error = pool.options(python=sys.executable, init=f"export PYTHONPATH={tmp_path}").submit(lambda: 1).exception()
    assert error.code == "LOAD_FAILED"
    assert f"{sys.version_info.major}.{sys.version_info.minor}" in str(error)


def test_the_example_finds_the_minimum(output_of, tmp_path):
    example = Path(__file__).parents[2] / "examples/active-learning/"
    shutil.copy(example / "surface.py", tmp_path)
    (tmp_path / "saved.yaml").write_text("executors:\n  small: { workers: { max_workers_per_node: 1 } }\n")
    assert "lowest energy: -146." in output_of((example / "learn.py").read_text(), "saved.yaml")
    assert '"executor":"small"' in (tmp_path / ".blockyard/learn/journal.jsonl").read_text()


def test_the_package_is_typed():
    assert Path(blockyard.__file__).with_name("py.typed").exists()
