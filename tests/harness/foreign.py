"""Calls into a library for another machine, through a runner under qemu, Wine or Node."""

import atexit
import io
import math
import os
import shutil
import struct
import subprocess
import tempfile
from functools import cache
from pathlib import Path

import numpy as np

from .isolation import Failure, Unavailable, require, run_to_end
from .values import ALL, DTYPES
from .wine import wine

HERE = Path(__file__).resolve().parent
MINGW = "x86_64-w64-mingw32-gcc"


def is_foreign(target):
    return target in ("aarch64", "wasm32") or target.endswith("-windows")


def extension(target):
    return ".wasm" if target == "wasm32" else ".dll" if target.endswith("-windows") else ".so"


@cache
def _runner(compiler, name, *libraries):
    require(compiler)
    folder = tempfile.mkdtemp(prefix="opgraph-runner-")
    atexit.register(shutil.rmtree, folder)
    command = [compiler, "-O1", f"-I{HERE.parents[1]}", HERE / "runner.c", *libraries]
    subprocess.run([*command, "-o", f"{folder}/{name}"], check=True)
    return f"{folder}/{name}"


def _command(target, library):
    if target == "wasm32":
        require("node")
        return ["node", HERE / "runner.mjs", library.with_suffix(".mjs")]
    if target == "aarch64":
        require("qemu-aarch64")
        prefix = os.environ.get("QEMU_LD_PREFIX", "/usr/aarch64-linux-gnu")
        runner = _runner("aarch64-linux-gnu-gcc", "runner", "-ldl")
        return ["qemu-aarch64", "-L", prefix, runner, library]
    if target.startswith("aarch64"):
        raise Unavailable("Wine runs only this machine's instructions")
    return [*wine(), _runner(MINGW, "runner.exe"), library]


def _numbers(*values):
    return struct.pack(f"<{len(values)}Q", *values)


def _blob(data):
    return _numbers(len(data)) + data


def _request(call):
    parts = [_blob(call.graph.encode()), _numbers(call.seed, call.threads, call.guard_after)]
    for x in map(np.asarray, call.inputs.values()):
        parts += [_numbers(*x.shape), _blob(x.tobytes())]
    return b"".join(parts)


def _reply(stream):
    def number():
        return struct.unpack("<Q", stream.read(8))[0]

    def text():
        return stream.read(number()).decode()

    if status := number():
        return Failure(f"status {status}: {text()}")
    outputs = {}
    for _ in range(number()):
        name, dtype = text(), DTYPES[ALL[number()]]
        shape = [number() for _ in range(number())]
        data = stream.read(math.prod(shape) * dtype.itemsize)
        outputs[name] = np.frombuffer(data, dtype).reshape(shape)
    return outputs


def run(target, library, calls):
    """As Library.run. Each call lists its inputs in the graph's order."""
    process = run_to_end(_command(target, library), b"".join(map(_request, calls)))
    if process.returncode != 0:
        return Failure(f"exit status {process.returncode}: {process.stderr}", False)
    stream = io.BytesIO(process.stdout)
    return [_reply(stream) for _ in calls]
