"""Calls into an aarch64 library, through runner.c under qemu."""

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

from .isolation import HANG_SECONDS, Failure, Unavailable
from .values import ALL, DTYPES

HERE = Path(__file__).resolve().parent
COMPILER, EMULATOR = "aarch64-linux-gnu-gcc", "qemu-aarch64"


@cache
def runner():
    for program in (COMPILER, EMULATOR):
        if not shutil.which(program):
            raise Unavailable(f"{program} is not installed")
    folder = tempfile.mkdtemp(prefix="opgraph-runner-")
    atexit.register(shutil.rmtree, folder)
    command = [COMPILER, "-O1", f"-I{HERE.parents[1]}", HERE / "runner.c", "-ldl"]
    subprocess.run([*command, "-o", f"{folder}/runner"], check=True)
    return f"{folder}/runner"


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


def run(library, calls):
    """As Library.run. Each call lists its inputs in the graph's order."""
    prefix = os.environ.get("QEMU_LD_PREFIX", "/usr/aarch64-linux-gnu")
    process = subprocess.run(
        [EMULATOR, "-L", prefix, runner(), library],
        input=b"".join(map(_request, calls)),
        capture_output=True,
        timeout=HANG_SECONDS,
    )
    if process.returncode != 0:
        return Failure(f"exit status {process.returncode}: {process.stderr.decode()}", False)
    stream = io.BytesIO(process.stdout)
    return [_reply(stream) for _ in calls]
