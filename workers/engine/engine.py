"""The Python engine: holds one user's model and answers the frames of protocol.ts.

It runs in the user's interpreter (3.8 or later), so it needs only the standard
library, and numpy when the model declares tensors.
"""

from __future__ import annotations

import faulthandler
import importlib
import inspect
import json
import math
import os
import signal
import socket
import struct
import sys
import traceback
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any, Callable, NamedTuple

CHANNEL_FD = 3
ALIGNMENT = 8
OUTPUT_BYTES_MAX = 2**30
#: Starts a row that is a caller's raw body. No JSON text starts with it.
RAW_MARK = b"\0"
GROUP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
DATA_TYPES = (
    *("bool", "string", "float16", "float32", "float64"),
    *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)),
)


class Tensor(NamedTuple):
    type: str
    shape: list[int]
    data: memoryview


class ContractError(Exception):
    """The user's module is not of the form that docs/custom-code.md describes."""


class Channel:
    def __init__(self) -> None:
        self.socket = socket.socket(fileno=CHANNEL_FD)
        self.socket.set_inheritable(False)
        self.reader = self.socket.makefile("rb")
        self.writer = self.socket.makefile("wb", buffering=65536)

    def receive(self) -> tuple[Any, dict[str, Tensor]] | None:
        lengths = self.reader.read(8)
        if len(lengths) < 8:
            return None
        total, at = struct.unpack("<II", lengths)
        # A new buffer each time, since the model may keep or change its inputs.
        body = memoryview(bytearray(total - 8))
        if self.reader.readinto(body) < len(body):
            return None
        header = json.loads(bytes(body[:at]))
        tensors = {}
        for name, data_type, shape, length in header["tensors"]:
            start = at + -at % ALIGNMENT
            at = start + length
            tensors[name] = Tensor(data_type, shape, body[start:at])
        return header["head"], tensors

    def has_more(self) -> bool:
        """Whether a frame is waiting, which may already be in the reader's buffer."""
        self.socket.setblocking(False)
        try:
            return bool(self.reader.peek(1))
        finally:
            self.socket.setblocking(True)

    def send(self, head: object, tensors: dict[str, Tensor]) -> None:
        listings = [[name, t.type, t.shape, len(t.data)] for name, t in tensors.items()]
        header = json.dumps({"head": head, "tensors": listings}).encode()
        parts: list[bytes | memoryview] = [header]
        total = 8 + len(header)
        for tensor in tensors.values():
            gap = -total % ALIGNMENT
            parts += [bytes(gap), tensor.data]
            total += gap + len(tensor.data)
        self.writer.writelines([struct.pack("<II", total, len(header)), *parts])
        self.writer.flush()


def unpack_strings(data: memoryview) -> list[bytes]:
    strings, at = [], 0
    while at < len(data):
        start = at + 4
        at = start + struct.unpack_from("<I", data, at)[0]
        strings.append(bytes(data[start:at]))
    return strings


def pack_strings(shape: list[int], strings: list[bytes]) -> Tensor:
    packed = b"".join(struct.pack("<I", len(string)) + string for string in strings)
    return Tensor("string", shape, memoryview(packed))


def text_or_bytes(data: bytes) -> str | bytes:
    try:
        return data.decode()
    except UnicodeDecodeError:
        return data


def plain(value: Any) -> Any:
    """Turns arrays into lists, and non-finite floats into the strings that Sluice uses."""
    if isinstance(value, float):
        return value if math.isfinite(value) else json.dumps(value)
    if isinstance(value, dict):
        return {key: plain(member) for key, member in value.items()}
    if isinstance(value, (list, tuple)):
        return [plain(item) for item in value]
    return plain(value.tolist()) if hasattr(value, "tolist") else value


def to_json(value: object) -> bytes:
    dumps = partial(json.dumps, allow_nan=False, ensure_ascii=False, separators=(",", ":"))
    try:
        text = dumps(value)
    except (TypeError, ValueError):
        text = dumps(plain(value))
    # UTF-8 cannot hold a lone surrogate, and Python's escape for one is also JSON's.
    return text.encode(errors="backslashreplace")


def read_rows(feeds: dict[str, Tensor]) -> list[Any]:
    rows = unpack_strings(feeds["input"].data)
    return [text_or_bytes(row[1:]) if row[:1] == RAW_MARK else json.loads(row) for row in rows]


class JsonCodec:
    """A list of values in, and a list of as many out."""

    def __init__(self) -> None:
        self.signature = {
            f"{name}s": [{"name": name, "type": "string", "shape": ["batch"]}] for name in ("input", "output")
        }

    def run(self, predict: Callable[[Any], Any], feeds: dict[str, Tensor]) -> dict[str, Tensor]:
        rows = read_rows(feeds)
        count = len(rows)
        results = predict(rows)
        if inspect.isgenerator(results):
            raise ContractError("predict() must return a list. To yield chunks, call it stream(model, input)")
        if hasattr(results, "tolist"):
            results = results.tolist()
        if not isinstance(results, (list, tuple)):
            raise ContractError(f"predict() must return a list, not {type(results).__name__}")
        if len(results) != count:
            raise ContractError(f"predict() gave {len(results)} results for {count} inputs")
        return {"output": pack_strings([count], [to_json(item) for item in results])}


class StreamCodec(JsonCodec):
    """One value in, and each value that the generator yields sent as it comes."""

    def __init__(self, channel: Channel) -> None:
        super().__init__()
        self.channel = channel

    def run(self, predict: Callable[[Any], Any], feeds: dict[str, Tensor]) -> dict[str, Tensor]:
        chunks = predict(read_rows(feeds)[0])
        if not isinstance(chunks, Iterator):
            raise ContractError(f"stream() must yield its chunks, not return a {type(chunks).__name__}")
        try:
            for chunk in chunks:
                self.channel.send("chunk", {"chunk": pack_strings([1], [to_json(chunk)])})
                # Only a request to stop can come before the reply.
                if self.channel.has_more():
                    break
        finally:
            getattr(chunks, "close", lambda: None)()
        return {}


def read_specs(module: ModuleType, variable: str) -> list[dict[str, Any]]:
    form = f'{variable} must be like {{"x": ("float32", ["batch", 4])}}'
    try:
        specs = [
            {"name": name, "type": data_type, "shape": ["" if d in (None, -1) else d for d in dims]}
            for name, (data_type, dims) in getattr(module, variable).items()
        ]
    except (AttributeError, TypeError, ValueError):
        raise ContractError(form) from None
    for spec in specs:
        if spec["type"] not in DATA_TYPES:
            raise ContractError(f"{variable} has the type {spec['type']!r}, not one of {DATA_TYPES}")
        if not all(isinstance(d, str) or (type(d) is int and d >= 0) for d in spec["shape"]):
            raise ContractError(form)
    if not specs:
        raise ContractError(form)
    return specs


class TensorCodec:
    """Arrays by name in and out, as INPUTS and OUTPUTS declare."""

    def __init__(self, module: ModuleType) -> None:
        self.signature = {name.lower(): read_specs(module, name) for name in ("INPUTS", "OUTPUTS")}
        self.numpy = importlib.import_module("numpy")

    def run(self, predict: Callable[[Any], Any], feeds: dict[str, Tensor]) -> dict[str, Tensor]:
        results = predict({name: self.to_array(tensor) for name, tensor in feeds.items()})
        outputs = {}
        for spec in self.signature["outputs"]:
            if not hasattr(results, "keys") or spec["name"] not in results:
                raise ContractError(f'predict() must return a dict with "{spec["name"]}"')
            outputs[spec["name"]] = self.to_tensor(results[spec["name"]], spec)
        return outputs

    def to_array(self, tensor: Tensor) -> Any:
        if tensor.type != "string":
            return self.numpy.frombuffer(tensor.data, tensor.type).reshape(tensor.shape)
        strings = [text_or_bytes(string) for string in unpack_strings(tensor.data)]
        return self.numpy.array(strings, object).reshape(tensor.shape)

    def to_tensor(self, value: Any, spec: dict[str, Any]) -> Tensor:
        name, data_type, declared = spec["name"], spec["type"], spec["shape"]
        array = self.numpy.asarray(value, object if data_type == "string" else None)
        shape = list(array.shape)
        if len(shape) != len(declared) or any(
            isinstance(dim, int) and dim != size for dim, size in zip(declared, shape)
        ):
            raise ContractError(f'"{name}" has the shape {shape}, but OUTPUTS says {declared}')
        if data_type == "string":
            strings = [s if isinstance(s, bytes) else str(s).encode() for s in array.flat]
            return pack_strings(shape, strings)
        cast = array.astype(data_type, order="C", copy=False)
        # Floats may round, but an integer that wrapped or lost a fraction is a wrong answer.
        if cast is not array and cast.dtype.kind != "f" and cast.tolist() != array.tolist():
            raise ContractError(f'"{name}" has values that {data_type} cannot hold')
        return Tensor(data_type, shape, memoryview(cast.reshape(-1).view("uint8")))


def stand_in_for_main(module: ModuleType) -> None:
    """A pickle from a training script looks for its classes in `__main__`, which has been this engine."""

    class Script(ModuleType):
        def __getattr__(self, name: str) -> Any:
            # With a `__file__`, multiprocessing would run the model's file again in each child.
            if name.startswith("__") or name not in vars(module):
                raise AttributeError(f"module '__main__' has no attribute {name!r}")
            return vars(module)[name]

    sys.modules["sluice_engine"], sys.modules["__main__"] = sys.modules["__main__"], Script("__main__")


def import_model(path: Path) -> ModuleType:
    """Runs the source itself: cached bytecode can outlive an edit made within the same second."""
    sys.argv = [str(path)]
    sys.path.insert(0, str(path.parent))
    module = ModuleType(path.stem)
    module.__file__ = str(path)
    sys.modules.setdefault(path.stem, module)
    stand_in_for_main(module)
    exec(compile(path.read_bytes(), str(path), "exec", dont_inherit=True), vars(module))
    return module


class FileLog:
    """Notes the files under the model's folder that it reads while it loads, since they shape its answers."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.opened: dict[str, bool] = {}
        self.is_open = True
        sys.addaudithook(self.hear)

    def hear(self, event: str, arguments: tuple[Any, ...]) -> None:
        if self.is_open and event == "open" and not isinstance(arguments[0], int):
            path = os.path.abspath(os.fsdecode(arguments[0]))
            is_written = bool(arguments[2] & (os.O_WRONLY | os.O_RDWR))
            self.opened[path] = self.opened.get(path, False) or is_written

    def close(self) -> list[str]:
        self.is_open = False
        read = {path for path, is_written in self.opened.items() if not is_written}
        for module in [*sys.modules.values()]:
            # Not getattr, which would make a lazy module load.
            if isinstance(module, ModuleType) and isinstance(file := vars(module).get("__file__"), str):
                read.add(file)
        return sorted(path for path in read if self.is_own(Path(path)))

    def is_own(self, path: Path) -> bool:
        if self.folder not in path.parents or not path.is_file():
            return False
        # An environment may lie inside the folder, unless the folder lies inside it.
        prefixes = [Path(sys.prefix), Path(sys.base_prefix)]
        if any(self.folder in prefix.parents and prefix in path.parents for prefix in prefixes):
            return False
        parts = path.relative_to(self.folder).parts
        return not any(part[0] == "." or part in ("__pycache__", "site-packages") for part in parts)


def accepts(function: Callable[..., Any], count: int) -> bool:
    try:
        inspect.signature(function).bind(*range(count))
    except TypeError:
        return False
    return True


def streams(module: ModuleType) -> bool:
    has_stream = callable(getattr(module, "stream", None))
    if has_stream and hasattr(module, "predict"):
        print("stream() is never called, since the file also defines predict().", file=sys.stderr)
    return has_stream and not hasattr(module, "predict")


def load_model(module: ModuleType, name: str, options: object) -> Callable[[Any], Any]:
    """Calls `load`, and returns `predict` or `stream` as a function of its input alone."""
    load: Callable[..., object] = getattr(module, "load", lambda: None)
    predict = getattr(module, name, None)
    if not callable(predict) or not (accepts(predict, 1) or accepts(predict, 2)):
        raise ContractError("it must define predict(inputs), predict(model, inputs) or stream(model, input)")
    if any(map(inspect.iscoroutinefunction, (load, predict))) or inspect.isasyncgenfunction(predict):
        raise ContractError(f"load() and {name}() must not be async")
    model = load(options) if accepts(load, 1) else load()
    return partial(predict) if accepts(predict, 1) else partial(predict, model)


def report(error: Exception) -> str:
    """Prints the traceback for the operator, and returns the one line that a caller may see."""
    frames = error.__traceback__
    while frames and frames.tb_frame.f_globals is globals():
        frames = frames.tb_next
    traceback.print_exception(type(error), error, frames)
    if isinstance(error, ContractError) or hasattr(error, "fix"):
        return str(error)
    return f"{type(error).__name__}: {error}" if str(error) else type(error).__name__


def fix_for(error: Exception) -> str:
    if isinstance(fix := getattr(error, "fix", None), str):
        return fix
    if isinstance(error, AttributeError) and "'__main__'" in str(error):
        return "A pickle names it in `__main__`. Define or import it in the model's file, above the load."
    if isinstance(error, ImportError):
        return "Install it for the model's interpreter, or name another in its `python` setting."
    if isinstance(error, ContractError):
        return "See docs/custom-code.md for what a model's file must define."
    return "See the traceback in the log."


def settle_in() -> None:
    # One stream keeps prints and tracebacks in order.
    os.dup2(2, 1)
    faulthandler.enable()
    # Sent at a time limit: print where the model is stuck, then die.
    faulthandler.register(signal.SIGUSR1, chain=True)
    # A group of its own lets the consumer end whatever the model starts.
    os.setpgid(0, 0)
    # An init system signals every process; the consumer decides when this one stops.
    for number in GROUP_SIGNALS:
        signal.signal(number, lambda *_: None)

    def restore_signals() -> None:
        for number in GROUP_SIGNALS:
            signal.signal(number, signal.SIG_DFL)

    os.register_at_fork(after_in_child=restore_signals)


def main() -> int:
    settle_in()
    channel = Channel()
    request = channel.receive()
    if request is None:
        return 0
    try:
        path = Path(request[0]["path"])
        files = FileLog(path.parent)
        module = import_model(path)
        is_stream = streams(module)
        predict = load_model(module, "stream" if is_stream else "predict", json.loads(request[0]["options"]))
        declares_tensors = hasattr(module, "INPUTS") or hasattr(module, "OUTPUTS")
        if is_stream and declares_tensors:
            raise ContractError("stream() takes and yields JSON values, so remove INPUTS and OUTPUTS")
        json_codec = StreamCodec(channel) if is_stream else JsonCodec()
        codec = TensorCodec(module) if declares_tensors else json_codec
        examples = getattr(module, "EXAMPLES", [])
        if not isinstance(examples, (list, tuple)):
            raise ContractError("EXAMPLES must be a list of inputs")
        loaded = {
            "signature": codec.signature,
            "takesJson": not declares_tensors,
            "streams": is_stream,
            "examples": to_json(examples).decode(),
            "filesRead": files.close(),
        }
    except Exception as error:
        channel.send({"error": report(error), "fix": fix_for(error)}, {})
        return 1
    channel.send(loaded, {})
    while request := channel.receive():
        if request[0] == "stop":
            continue
        try:
            outputs = codec.run(predict, request[1])
            if sum(len(tensor.data) for tensor in outputs.values()) > OUTPUT_BYTES_MAX:
                raise ContractError("The outputs of one run are larger than 1 GiB.")
        except Exception as error:
            channel.send({"error": report(error)}, {})
        else:
            channel.send(None, outputs)
    return 0


if __name__ == "__main__":
    sys.exit(main())
