"""The program of a process that runs Python calls, one at a time, or one rank of a call under MPI.

It needs only the standard library of Python 3.9. `messages.ts`, beside it, describes what it is sent and answers.
"""

from __future__ import annotations

import contextlib
import faulthandler
import functools
import importlib
import importlib.abc
import importlib.util
import inspect
import io
import json
import linecache
import math
import os
import pickle
import re
import resource
import signal
import struct
import sys
import time
import traceback
import types
from collections.abc import Iterator, Mapping, Sequence
from importlib.machinery import ModuleSpec, SourceFileLoader
from pathlib import Path, PurePath
from typing import IO, Callable, ClassVar, NoReturn, TypedDict, Union, cast

CHANNEL_FD = 3
LOG_FD = 4
LOG_HEADER = struct.Struct("<IBd")
LOG_KIND_BYTES = 3
MOST_LOGGED_BYTES = 2**16
LENGTH = struct.Struct("<I")
VIEW_MARK = b"view"
MOST_VIEWED_ITEMS = 1_000_000
MOST_VIEWED_DEPTH = 100
MOST_KEPT_FUNCTIONS = 64
MOST_KEPT_BYTES = 2**26
MOST_THROWN_BYTES = 2**24
LONGEST_MESSAGE = 4096
LONGEST_TRACEBACK = 2**16
# The clock that Node's `hrtime` reads.
CLOCK = time.CLOCK_MONOTONIC_RAW if sys.platform == "darwin" else time.CLOCK_MONOTONIC

# Held here because a task may replace it with a fake.
clock_gettime = time.clock_gettime

Function = Callable[..., object]
Arguments = tuple[Sequence[object], Mapping[str, object]]
#: A pickle, or the path of a file that holds one.
Source = Union[memoryview, str]


class Calls(TypedDict):
    callable: str
    shared: dict[str, str]
    view: bool
    cwd: str | None
    env: dict[str, str]
    count: int


class Batch(TypedDict):
    type: str
    calls: list[Calls]
    values: dict[str, int | str]
    sizes: list[int]
    untilMs: float
    limitMb: float | None
    mostBytes: int


class Export(TypedDict):
    module: str
    file: str
    name: str
    byName: bool


class Refusal(Exception):
    """A failure that has a code of its own, and that no traceback would explain."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code


class Failure:
    def __init__(self, code: str, message: str, stack: str | None = None, thrown: bytes = b"") -> None:
        self.fields = {"code": code, "message": printable(message), "stack": stack and printable(stack)}
        self.thrown = thrown


def now_ms() -> float:
    return clock_gettime(CLOCK) * 1000


def printable(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()


def interpreter() -> str:
    return f"{sys.executable} (Python {sys.version.split()[0]}) on {os.uname().nodename}"


# The user's modules


class ShippedLoader(SourceFileLoader):
    """Imports the text that was shipped, under the path of the user's own file, which may have changed or be absent."""

    def __init__(self, name: str, file: str, source: str) -> None:
        super().__init__(name, file)
        self.source = source

    def get_source(self, fullname: str) -> str:
        return self.source

    def get_code(self, fullname: str) -> types.CodeType:
        lines = [f"{line}\n" for line in re.split(r"\r\n?|\n", self.source)]
        linecache.cache[self.path] = (len(self.source), None, lines, self.path)
        return compile(self.source, self.path, "exec", dont_inherit=True)


class ShippedModules(importlib.abc.MetaPathFinder):
    def __init__(self, folder: Path) -> None:
        self.copies = folder / "modules"
        listed = json.loads((folder / "modules.json").read_bytes())
        self.modules: dict[str, dict[str, str]] = {module["name"]: module for module in listed}

    def install(self) -> None:
        sys.meta_path.insert(0, self)
        # A process that `multiprocessing` starts has the path, but not this finder.
        sys.path[0:1] = [str(self.copies)]

    def find_spec(self, fullname: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if fullname not in self.modules:
            return None
        file = Path(self.modules[fullname]["file"])
        folders = [str(self.copies.joinpath(*fullname.split("."))), str(file.parent)]
        loader = ShippedLoader(fullname, str(file), self.modules[fullname]["source"])
        return importlib.util.spec_from_file_location(
            fullname, file, loader=loader, submodule_search_locations=folders if file.stem == "__init__" else None
        )


def import_function(export: Export) -> Function:
    file = export["file"]
    # What could not be shipped, such as a compiled module, may yet be found beside the file.
    if os.path.dirname(file) not in sys.path:
        sys.path.insert(1, os.path.dirname(file))
    module = importlib.import_module(export["module"])
    if getattr(module, "__file__", None) != file:
        raise Refusal("LOAD_FAILED", f"{file} has the name of one of Python's own modules. Rename it")
    function = getattr(module, export["name"], None)
    if not callable(function):
        raise Refusal("LOAD_FAILED", f"{file} has no function named {export['name']}. Define it at the top level")
    return taking_parameters(function) if export["byName"] else cast(Function, function)


# A run file's parameters

TRUTHS = {"true": True, "yes": True, "on": True, "1": True, "false": False, "no": False, "off": False, "0": False}


def to_int(text: str) -> int:
    try:
        return int(text)
    except ValueError:
        from decimal import Decimal

        number = Decimal(text)
        if not math.isfinite(number) or number != number.to_integral_value():
            raise
        return int(number)


def to_number(text: str) -> float:
    try:
        return int(text)
    except ValueError:
        return float(text)


CONVERTERS: dict[str, tuple[Callable[[str], object], str]] = {
    "int": (to_int, "a whole number"),
    "float": (float, "a number"),
    "float | int": (to_number, "a number"),
    "bool": (lambda text: TRUTHS[text.strip().lower()], "true or false"),
    "Path": (Path, "a path"),
    "str": (str, "text"),
}


def kinds_of(parameter: inspect.Parameter) -> set[str]:
    """Annotations are read as text, since they may be text already, and of a kind that this Python cannot evaluate."""
    annotation, default = parameter.annotation, parameter.default
    if annotation is parameter.empty:
        # The text "false" would be true, and "2" * 3 is "222".
        return {bool: {"bool"}, int: {"float", "int"}, float: {"float"}}.get(type(default), set())
    if hasattr(annotation, "__metadata__"):
        annotation = annotation.__origin__
    text = annotation.__name__ if type(annotation) is type else str(annotation)
    text = re.sub(r"\w+\.|ForwardRef|[()'\" ]", "", text)
    text = re.sub(r"^Annotated\[([^,]*),.*", r"\1", text)
    text = re.sub(r"^Optional\[(.*)\]$", r"\1|None", text)
    text = re.sub(r"^Union\[(.*)\]$", r"\1", text)
    return set(re.split(r"[|,]", text.replace("NoneType", "None")))


def converted(parameter: inspect.Parameter, kinds: set[str], value: object) -> object:
    converter = CONVERTERS.get(" | ".join(sorted(kinds - {"None"})))
    if converter is None:
        return value
    convert, wanted = converter
    try:
        if value != "" or convert is str:
            return convert(str(value))
        if parameter.default is not parameter.empty:
            return parameter.default
        if "None" in kinds:
            return None
    except (ArithmeticError, KeyError, ValueError):
        pass
    problem = f"The parameter {parameter.name} is {json.dumps(value, ensure_ascii=False)}"
    raise Refusal("INVALID_TASK", f"{problem}, and the function wants {wanted}. Correct it, or the annotation")


def taking_parameters(function: Function) -> Function:
    """Gives the function the parameters that it names, and the rest if it has `**kwargs`."""
    every = inspect.signature(function).parameters.values()
    named = [(each, kinds_of(each)) for each in every if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]
    takes_rest = any(each.kind is each.VAR_KEYWORD for each in every)

    def call(parameters: dict[str, object], needs: list[bytes | str] | None = None) -> object:
        """Each part of `needs` is the pickle of a list, or the name of a shared one."""
        args: list[object] = []
        kwargs = dict(parameters) if takes_rest else {}
        for parameter, kinds in named:
            name = parameter.name
            value: object
            if name == "needs" and needs is not None:
                parts = [SHARED.value(part) if isinstance(part, str) else pickle.loads(part) for part in needs]
                value = [result for part in parts for result in cast("list[object]", part)]
            elif name in parameters:
                value = converted(parameter, kinds, parameters[name])
            elif parameter.default is not parameter.empty:
                value = parameter.default
            else:
                has = f"It has {', '.join(parameters) or 'none'}. Add it, or give it a default in the function"
                raise Refusal("INVALID_TASK", f"The function takes {name}, and the task has no such parameter. {has}")
            if parameter.kind is parameter.POSITIONAL_ONLY:
                args.append(value)
                kwargs.pop(name, None)
            else:
                kwargs[name] = value
        return function(*args, **kwargs)

    return call


# Values


class Shared(types.ModuleType):
    """The module whose functions a pickle calls for what it does not hold itself."""

    names: Mapping[str, str] = {}
    sources: Mapping[str, Source] = {}

    def value(self, name: str) -> object:
        """Read anew for each call, so that no call sees what another has done to it."""
        return Reader.read(self.sources[self.names[name]], is_shared=True)[0]

    def array(self, data: bytearray, code: str) -> object:
        """One of JavaScript's typed arrays."""
        try:
            return importlib.import_module("numpy").frombuffer(data, code)
        except ModuleNotFoundError:
            return importlib.import_module("array").array(code, data)


SHARED = Shared("_blockyard_shared")


class Reader(pickle.Unpickler):
    """A class that cloudpickle sends as code is one object in this process, and each pickle that holds it resets it."""

    #: Those that the present call's function and arguments have set. A shared value may hold an older state.
    current_classes: ClassVar[set[type]] = set()
    is_shared = False
    is_for_one_call = False

    @classmethod
    def read(cls, source: Source, is_shared: bool = False) -> tuple[object, bool]:
        """Gives also whether it holds a shared value or such a class, which no other call can rely on."""
        with open(source, "rb") if isinstance(source, str) else io.BytesIO(source) as file:
            reader = cls(file)
            reader.is_shared = is_shared
            return reader.load(), reader.is_for_one_call

    def find_class(self, module: str, name: str) -> object:
        found = super().find_class(module, name)
        sets_class = name == "_class_setstate" and module.startswith("cloudpickle")
        self.is_for_one_call |= sets_class or module == SHARED.__name__
        # Not a method, since the unpickler would then be in a cycle that keeps all that it has read.
        return functools.partial(set_class, found, self.is_shared) if sets_class else found


def set_class(set_state: Function, is_shared: bool, kind: type, state: object) -> object:
    if not is_shared:
        Reader.current_classes.add(kind)
    elif kind in Reader.current_classes:
        return kind
    return set_state(kind, state)


def dumps(value: object) -> bytes:
    try:
        return pickle.dumps(value, 5)
    except Exception:
        # What cloudpickle has brought, such as a class from the client's __main__, only it can take back.
        if "cloudpickle" not in sys.modules and importlib.util.find_spec("cloudpickle") is None:
            raise
    return cast(bytes, importlib.import_module("cloudpickle").dumps(value, 5))


def with_view(pickled: bytes, view: object) -> bytes:
    text = json.dumps(view, separators=(",", ":")).encode()
    return b"".join([pickled, text, LENGTH.pack(len(text)), VIEW_MARK])


class Viewer:
    """Makes JSON data of a value, for those who must not unpickle it. What is no data becomes text in <brackets>."""

    def __init__(self) -> None:
        self.room = MOST_VIEWED_ITEMS
        self.parents: list[int] = []

    def view(self, value: object) -> object:
        if value is None or isinstance(value, (str, bool)):
            return value
        if isinstance(value, int):
            return int(value) if abs(value) < 2**53 else {"\0bigint": hex(value)}
        if isinstance(value, float):
            return value if math.isfinite(value) else {"\0number": json.dumps(value)}
        if id(value) in self.parents or len(self.parents) >= MOST_VIEWED_DEPTH:
            return f"<{type(value).__name__}, nested too deeply to show>"
        self.parents.append(id(value))
        try:
            return self.view_parts(value)
        except Exception:
            return f"<{type(value).__name__}>"
        finally:
            self.parents.pop()

    def view_parts(self, value: object) -> object:
        kind = type(value).__name__
        shape = getattr(value, "shape", None)
        if isinstance(shape, tuple) and math.prod(shape) > self.room:
            return f"<{kind} of shape {tuple(shape)}, too large to show>"
        data = plainer(value)
        if not isinstance(data, (Mapping, list, tuple, set, frozenset)):
            return self.view(data)
        if len(data) > self.room:
            return f"<{kind} of {len(data)} items, too large to show>"
        self.room -= len(data)
        if not isinstance(data, Mapping):
            return [self.view(item) for item in data]
        return {str(key): self.view(item) for key, item in data.items()}


def plainer(value: object) -> object:
    fields = getattr(type(value), "__dataclass_fields__", None)
    if fields is not None:
        return {field.name: getattr(value, field.name) for field in sys.modules["dataclasses"].fields(value)}
    # Named tuples, then pandas, then NumPy and its like, then dates.
    for name in ("_asdict", "to_dict" if hasattr(value, "iloc") else "", "tolist", "isoformat"):
        if hasattr(value, name):
            return getattr(value, name)()
    if isinstance(value, (Mapping, list, tuple, set, frozenset)):
        return value
    if isinstance(value, (PurePath, complex)) or type(value).__module__ in ("decimal", "fractions", "uuid"):
        return str(value)
    if isinstance(value, (bytes, bytearray)):
        return f"<{len(value)} bytes>"
    return f"<{repr(value).strip('<>')[:200]}>"


def encode(value: object, view: bool, most_bytes: int) -> bytes:
    try:
        pickled = dumps(value)
    except Exception as error:
        problem = f"The function's value cannot be pickled: {describe(error)}"
        raise Refusal("TASK_FAILED", f"{problem}. Return data, such as a list in place of a generator") from None
    if view:
        pickled = with_view(pickled, Viewer().view(value))
    if len(pickled) > most_bytes:
        problem = f"The function's value takes {len(pickled) >> 20} MiB, and the limit is {most_bytes >> 20} MiB"
        raise Refusal("PAYLOAD_TOO_LARGE", f"{problem}. Write it to a file, and return the path")
    return pickled


# Failures


def describe(error: BaseException) -> str:
    try:
        text = str(error)
    except Exception:
        text = "<its message cannot be read>"
    return f"{type(error).__name__}: {text}"[:LONGEST_MESSAGE] if text else type(error).__name__


def traceback_of(error: BaseException) -> str:
    summary = traceback.TracebackException.from_exception(error)
    own = (__file__, importlib.__file__)
    summary.stack[:] = [f for f in summary.stack if f.filename not in own and "<frozen importlib" not in f.filename]
    return "".join(summary.format()).rstrip()[-LONGEST_TRACEBACK:]


class Remade:
    """Pickles an exception whose __init__ does not take its own `args`."""

    def __init__(self, error: BaseException, state: dict[str, object] | None) -> None:
        self.parts = (type(error).__new__, (type(error), *error.args), state)

    def __reduce__(self) -> tuple[object, ...]:
        return self.parts


def pickle_exception(error: BaseException) -> bytes:
    readable = []
    for candidate in (error, Remade(error, vars(error)), Remade(error, None)):
        with contextlib.suppress(Exception):
            pickled = dumps(candidate)
            copy = pickle.loads(pickled) if len(pickled) <= MOST_THROWN_BYTES else None
            if type(copy) is type(error):
                if str(copy) == str(error):
                    return pickled
                readable.append(pickled)
    return readable[0] if readable else dumps(RuntimeError(describe(error)))


def failure_of(error: BaseException, code: str) -> Failure:
    if isinstance(error, Refusal):
        return Failure(error.code, str(error))
    message, stack = describe(error), traceback_of(error)
    view = {
        "name": type(error).__name__,
        "message": message.partition(": ")[2],
        "fields": [["stack", {"value": stack}, False]],
    }
    if isinstance(error, ModuleNotFoundError):
        code = "LOAD_FAILED"
        message += f", in {interpreter()}. Install it there, or choose another environment with `init` or `python`"
    return Failure(code, message, stack, with_view(pickle_exception(error), view))


# Calls


class Stage:
    """Gives each call its folder and variables."""

    def __init__(self) -> None:
        self.home = os.getcwd()
        self.env: Mapping[str, str] = {}
        self.hidden: dict[str, str | None] = {}

    def set_variables(self, env: Mapping[str, str]) -> None:
        if env == self.env:
            return
        for name, value in self.hidden.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value
        self.env, self.hidden = {}, {name: os.environ.get(name) for name in env}
        os.environ.update(env)
        self.env = env

    def enter(self, folder: str | None) -> None:
        try:
            os.chdir(folder or self.home)
        except FileNotFoundError:
            os.makedirs(folder or self.home, exist_ok=True)
            os.chdir(folder or self.home)


class Caller:
    def __init__(self) -> None:
        self.pid = os.getpid()
        self.stage = Stage()
        #: By id, with the size of each one's pickle. The oldest is first.
        self.functions: dict[str, tuple[Function | Failure, int]] = {}
        #: An import that fails may leave others half done, so only a new process can try again.
        self.is_spoilt = False

    def load(self, key: str) -> Function | Failure:
        if key in self.functions:
            return self.functions[key][0]
        source = SHARED.sources[key]
        function: Function | Failure
        try:
            if not isinstance(source, str) and source[0] == ord("J"):
                function = import_function(json.loads(bytes(source[1:])))
            else:
                function, is_for_one_call = cast("tuple[Function, bool]", Reader.read(source))
                # What a closure, a partial or an object holds is data, which one call must not change for the next.
                is_plain = isinstance(function, (types.FunctionType, type))
                if is_for_one_call or not is_plain or getattr(function, "__closure__", None):
                    return function
        except BaseException as error:
            function = failure_of(error, "LOAD_FAILED")
        size = os.path.getsize(source) if isinstance(source, str) else len(source)
        kept = self.functions
        while kept and (len(kept) >= MOST_KEPT_FUNCTIONS or size + sum(s for _, s in kept.values()) > MOST_KEPT_BYTES):
            del kept[next(iter(kept))]
        kept[key] = (function, size)
        return function

    def call(self, calls: Calls, arguments: memoryview, most_bytes: int) -> bytes | Failure:
        Reader.current_classes.clear()
        try:
            function = self.load(calls["callable"])
            if isinstance(function, Failure):
                self.is_spoilt = True
                return function
            self.stage.set_variables(calls["env"])
            self.stage.enter(calls["cwd"])
            args, kwargs = cast(Arguments, Reader.read(arguments)[0]) if calls["shared"] else pickle.loads(arguments)
            value = function(*args, **kwargs) if kwargs else function(*args)
            if type(value) is types.CoroutineType:
                value = importlib.import_module("asyncio").run(value)
        except BaseException as error:
            self.leave_if_forked(error)
            return failure_of(error, "TASK_FAILED")
        self.leave_if_forked(None)
        try:
            return encode(value, calls["view"], most_bytes)
        except Refusal as refusal:
            return failure_of(refusal, refusal.code)

    def leave_if_forked(self, error: BaseException | None) -> None:
        """A child that the call has forked must not go on as a second worker."""
        if os.getpid() == self.pid:
            return
        status = error.code or 0 if isinstance(error, SystemExit) else int(error is not None)
        leave(status if isinstance(status, int) else 1)


class Streams:
    """Tells whether a call has written anything, from Python, C or a child process, though the manager has read it."""

    def __init__(self) -> None:
        self.own = (sys.stdout, sys.stderr)
        self.pipes = (os.dup(1), os.dup(2))
        self.flush_c: Callable[[None], object] | None = None
        with contextlib.suppress(ImportError, OSError):
            self.flush_c = importlib.import_module("ctypes").CDLL(None).fflush
        # A write sets a named pipe's time. Where it does not, every call is taken to have written.
        self.can_tell = True
        self.forget()
        os.write(1, b"\n")
        self.can_tell = self.can_tell and self.were_written()

    @property
    def are_closed(self) -> bool:
        return self.own[0].closed or self.own[1].closed

    def flush(self) -> None:
        sys.stdout, sys.stderr = self.own
        try:
            sys.stdout.flush()
            sys.stderr.flush()
        except (OSError, ValueError):
            pass
        if self.flush_c:
            self.flush_c(None)

    def forget(self) -> None:
        try:
            for number, pipe in enumerate(self.pipes, 1):
                # A call may have pointed the descriptor elsewhere.
                os.dup2(pipe, number)
                os.utime(pipe, (0, 0))
        except OSError:
            self.can_tell = False

    def were_written(self) -> bool:
        return not self.can_tell or os.fstat(self.pipes[0]).st_mtime != 0 or os.fstat(self.pipes[1]).st_mtime != 0


class Children:
    def __init__(self) -> None:
        self.faults = 0

    def may_have_left_any(self) -> bool:
        """A child that has ended, and so has added to the count of page faults, may have left children of its own."""
        before, self.faults = self.faults, resource.getrusage(resource.RUSAGE_CHILDREN).ru_minflt
        try:
            os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
        except ChildProcessError:
            return self.faults != before
        except AttributeError:
            pass
        return True

    @staticmethod
    def helpers() -> list[int]:
        """Those that multiprocessing and joblib start for the life of a program, which no task could wait for."""
        if "multiprocessing" not in sys.modules:
            return []
        pids = [child.pid for child in sys.modules["multiprocessing"].active_children() if "Loky" in child.name]
        for module, holder, field in (
            ("multiprocessing.resource_tracker", "_resource_tracker", "_pid"),
            ("multiprocessing.forkserver", "_forkserver", "_forkserver_pid"),
            ("joblib.externals.loky.backend.resource_tracker", "_resource_tracker", "_pid"),
        ):
            pids.append(getattr(getattr(sys.modules.get(module), holder, None), field, None))
        return [pid for pid in pids if pid]


def resident_mb() -> float:
    try:
        with open("/proc/self/statm", "rb") as file:
            resident, of_files = file.read().split()[1:3]
    except OSError:
        return 0
    return (int(resident) - int(of_files)) * os.sysconf("SC_PAGESIZE") / 2**20


def read_batch(stream: IO[bytes]) -> tuple[Batch, Iterator[memoryview]] | None:
    """Makes its shared values the present ones, and gives the arguments of its calls."""
    head = stream.read(LENGTH.size)
    if len(head) < LENGTH.size:
        return None
    batch: Batch = json.loads(stream.read(LENGTH.unpack(head)[0]))
    body = memoryview(stream.read(sum(batch["sizes"])))
    parts, start = [], 0
    for size in batch["sizes"]:
        parts.append(body[start : start + size])
        start += size
    SHARED.sources = {key: at if isinstance(at, str) else parts[at] for key, at in batch["values"].items()}
    return batch, iter(parts)


def write_answer(stream: IO[bytes], answer: dict[str, object], ending: bytes | Failure | None = None) -> None:
    body = ending.thrown if isinstance(ending, Failure) else ending or b""
    if isinstance(ending, Failure):
        answer["failure"] = ending.fields
    head = json.dumps(answer).encode()
    stream.write(LENGTH.pack(len(head)) + LENGTH.pack(len(body)) + head)
    stream.write(body)
    stream.flush()


def append_result(ms: float, value: bytes) -> bool:
    """Gives false if the value is too large or the disk is full. The batch must then end."""
    if len(value) > MOST_LOGGED_BYTES:
        return False
    record = LOG_HEADER.pack(len(value), LOG_KIND_BYTES, ms) + value
    try:
        return os.write(LOG_FD, record) == len(record)
    except OSError:
        return False


class Worker:
    def __init__(self, answers: IO[bytes]) -> None:
        self.answers = answers
        self.caller = Caller()
        self.streams = Streams()
        self.children = Children()
        self.warm_mb = 0.0

    def serve(self, requests: IO[bytes]) -> None:
        while self.answer(requests):
            SHARED.sources = {}

    def answer(self, requests: IO[bytes]) -> bool:
        request = read_batch(requests)
        if request is None:
            return False
        if request[0]["type"] == "load":
            self.load(request[0]["calls"][0])
        else:
            self.run(*request)
        return True

    def load(self, calls: Calls) -> None:
        # A module is shared by many calls, so it loads with the surroundings of none.
        self.caller.stage.set_variables({})
        self.caller.stage.enter(None)
        SHARED.names = calls["shared"]
        self.caller.load(calls["callable"])
        self.streams.flush()
        self.warm_mb = resident_mb()
        write_answer(self.answers, {})

    def run(self, batch: Batch, arguments: Iterator[memoryview]) -> None:
        self.streams.forget()
        ms, last = self.run_until_news(batch, arguments)
        limit_mb = batch["limitMb"]
        # What has piled up would count against the share of the next task.
        is_bloated = limit_mb is not None and resident_mb() > self.warm_mb + 50 + limit_mb / 3
        answer: dict[str, object] = {"retire": self.caller.is_spoilt or self.streams.are_closed or is_bloated}
        if last is not None:
            answer["ms"] = ms
        if self.children.may_have_left_any():
            answer["helpers"] = self.children.helpers()
        write_answer(self.answers, answer, last)

    def run_until_news(self, batch: Batch, arguments: Iterator[memoryview]) -> tuple[float, bytes | Failure | None]:
        """Logs outcomes for as long as they are plain and there is time. Gives the one that it did not log."""
        streams, until_ms = self.streams, batch["untilMs"]
        left = sum(calls["count"] for calls in batch["calls"])
        started_ms = now_ms()
        for calls in batch["calls"]:
            SHARED.names = calls["shared"]
            for _ in range(calls["count"]):
                ending = self.caller.call(calls, next(arguments), batch["mostBytes"])
                streams.flush()
                ended_ms = now_ms()
                ms = ended_ms - started_ms
                left -= 1
                if left == 0 or ended_ms >= until_ms or isinstance(ending, Failure):
                    return ms, ending
                if streams.were_written() or streams.are_closed or not append_result(ms, ending):
                    return ms, ending
                # The clock is read after the log is written, so once time is up the log shows what can have started.
                started_ms = now_ms()
                if started_ms >= until_ms:
                    return 0, None
        return 0, None


def leave(status: int) -> NoReturn:
    """At once: threads that a task has left would hold up an ordinary exit, as would MPI_Finalize after a failure."""
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(OSError, ValueError):
            stream.flush()
    os._exit(status)


def version_refusal(wanted: str) -> Failure | None:
    if wanted in ("", "{}.{}".format(*sys.version_info)):
        return None
    problem = f"The function was pickled by Python {wanted}, and the worker is {interpreter()}"
    return Failure("LOAD_FAILED", f"{problem}. They must agree: choose a Python {wanted} with `init` or `python`")


def run_rank(folder: Path, refusal: Failure | None) -> None:
    """Reads the call from a folder that all the ranks share, and leaves its answer there."""
    with open(folder / "request", "rb") as requests:
        batch, arguments = cast("tuple[Batch, Iterator[memoryview]]", read_batch(requests))
    calls = batch["calls"][0]
    SHARED.names = calls["shared"]
    path = folder / os.environ["BLOCKYARD_RANK"]
    ending = refusal or Caller().call(calls, next(arguments), batch["mostBytes"])
    # The launcher ends every rank when one fails, and half an answer must not be read.
    with open(path.with_suffix(".part"), "wb") as answers:
        write_answer(answers, {"ms": 0, "at": time.time()}, ending)
    path.with_suffix(".part").rename(path)
    if isinstance(ending, Failure):
        leave(1)


def shield_manager() -> None:
    """A call that signals its parent must reach its own worker, and not the manager of every task on the node."""
    manager, worker, kill = os.getppid(), os.getpid(), os.kill
    os.kill = lambda pid, number, /: kill(worker if pid == manager else pid, number)


def run_worker(refusal: Failure | None) -> None:
    shield_manager()
    os.set_blocking(CHANNEL_FD, True)
    for descriptor in (CHANNEL_FD, LOG_FD):
        os.set_inheritable(descriptor, False)
    with open(CHANNEL_FD, "rb", closefd=False) as requests, open(CHANNEL_FD, "wb", closefd=False) as answers:
        if refusal:
            read_batch(requests)
            write_answer(answers, {"ms": 0}, refusal)
            requests.read()
        else:
            Worker(answers).serve(requests)
    leave(1)


def main(arguments: Sequence[str]) -> None:
    version, *call_folder = arguments
    del sys.argv[1:]
    faulthandler.enable()
    # A scheduler's warning, as from `sbatch --signal`, is for the calls that listen for it.
    for warning in (signal.SIGUSR1, signal.SIGUSR2):
        signal.signal(warning, lambda *_: None)
    for stream in (sys.stdout, sys.stderr):
        # So that a running task can be followed, and a crash loses nothing.
        cast(io.TextIOWrapper, stream).reconfigure(line_buffering=True, encoding="utf-8", errors="backslashreplace")
    sys.modules[SHARED.__name__] = SHARED
    ShippedModules(Path(__file__).parent).install()
    if call_folder:
        run_rank(Path(call_folder[0]), version_refusal(version))
    else:
        run_worker(version_refusal(version))


if __name__ == "__main__":
    main(sys.argv[1:])
