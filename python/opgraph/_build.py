"""Runs the compiler, and keeps what it builds on disk."""

from __future__ import annotations

import contextlib
import fcntl
import functools
import hashlib
import os
import re
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ._support import CompileError, Error

LIBRARY = "libgraphs.so"
# Larger files, which are weights, are told apart by their size and times instead.
MOST_BYTES_HASHED = 1 << 20


@functools.cache
def compiler() -> Path:
    """The command that was installed with this module, in the bin folder of the same prefix."""
    for prefix in Path(__file__).absolute().parents:
        if (prefix / "bin/opgraph").is_file():
            return prefix / "bin/opgraph"
    if found := shutil.which("opgraph"):
        return Path(found)
    raise Error("the opgraph command is neither beside this module nor on PATH")


def cache_folder() -> Path:
    if chosen := os.environ.get("OPGRAPH_CACHE"):
        return Path(chosen).absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute() / "opgraph"


@functools.cache
def _cpu_features() -> str:
    """Machines that share a home folder differ in what "native" means."""
    with open("/proc/cpuinfo") as lines:
        return next((line for line in lines if line.startswith(("flags", "Features"))), "")


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


def _identity(path: Path) -> object:
    status = path.stat()
    if status.st_size <= MOST_BYTES_HASHED:
        return hashlib.sha256(path.read_bytes()).digest()
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _fingerprint(paths: Iterable[Path]) -> str:
    return _digest(*((path, _identity(path)) for path in paths))


def _is_array(value: Any) -> bool:
    return hasattr(value, "__array__")


def _literal(value: Any) -> str:
    if isinstance(value, (list, tuple)):
        return f"[{', '.join(map(_literal, value))}]"
    value = value.tolist() if _is_array(value) else value
    return str(value).lower() if isinstance(value, bool) else str(value)


def assignments(option: str, values: Mapping[str, Any], folder: Path) -> list[str]:
    """The words for --set or --offer. Arrays go to files in `folder`."""
    words = []
    for number, (name, value) in enumerate(values.items()):
        if _is_array(value) and not isinstance(value, np.generic):
            path = folder / f"{option.strip('-')}{number}.npy"
            np.save(path, np.asarray(value))
            value = path
        words += [option, f"{name}={_literal(value)}"]
    return words


def build(folder: Path, source: Path | str, options: Sequence[str]) -> list[Path]:
    """Builds folder/LIBRARY from a file or from text, and returns the other files that it read."""
    depfile = folder / "depfile"
    command = [str(compiler()), "build", "--anonymous", "-o", str(folder / LIBRARY), *options]
    process = subprocess.run(
        [*command, "--depfile", str(depfile), "--", "-" if isinstance(source, str) else source],
        input=source.encode() if isinstance(source, str) else b"",
        capture_output=True,
    )
    if process.returncode:
        messages = process.stderr.decode(errors="replace").strip()
        raise CompileError(messages or f"the compiler ended with status {process.returncode}")

    listed = os.fsdecode(depfile.read_bytes()).rstrip("\n").split(" \\\n  ")[1:]
    paths = (Path(re.sub(r"\\([ \t#])|\$(\$)", r"\1\2", name)).absolute() for name in listed)
    return [path for path in paths if path.parent != folder]


def _find(home: Path) -> Path | None:
    try:
        listed = os.fsdecode((home / "inputs").read_bytes()).split("\0")
        library = home / _fingerprint(Path(name) for name in listed if name) / LIBRARY
    except OSError:
        return None
    return library if library.is_file() else None


def _keep(home: Path, built: Path, inputs: list[Path]) -> Path:
    """Every step is a rename, so processes may race. Builds from older inputs go."""
    entry = home / _fingerprint(inputs)
    home.mkdir(exist_ok=True)
    for other in home.iterdir():
        if other != entry and re.fullmatch("[0-9a-f]{32}", other.name):
            shutil.rmtree(other, ignore_errors=True)
    for path in built.glob("*.npy"):
        path.unlink()
    (built / "inputs").write_bytes(b"\0".join(map(os.fsencode, inputs)))
    os.replace(built / "inputs", home / "inputs")
    try:
        built.rename(entry)
    except OSError:
        if not (entry / LIBRARY).is_file():
            raise
    return entry / LIBRARY


def _setting_identity(value: Any) -> object:
    if not _is_array(value):
        return _literal(value)
    array = np.asarray(value)
    return str(array.dtype), array.shape, hashlib.sha256(array.tobytes()).digest()


@functools.cache
def _private_cache() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="opgraph-")


def _writable_cache() -> Path:
    """Where the cache cannot be written, builds last as long as the process."""
    with contextlib.suppress(OSError, RuntimeError):
        cache_folder().mkdir(parents=True, exist_ok=True)
        if os.access(cache_folder(), os.W_OK):
            return cache_folder()
    return Path(_private_cache().name)


@contextlib.contextmanager
def _build_folder(cache: Path) -> Iterator[Path]:
    """A folder to build in. Every build shares a lock on the cache, so one that can have the lock
    to itself knows that any other such folder was left by a process that was killed."""
    with contextlib.ExitStack() as cleanup:
        lock = os.open(cache, os.O_RDONLY)
        cleanup.callback(os.close, lock)
        with contextlib.suppress(OSError):
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            for abandoned in cache.glob("building-*"):
                shutil.rmtree(abandoned, ignore_errors=True)
        with contextlib.suppress(OSError):  # a file system without locks is never swept
            fcntl.flock(lock, fcntl.LOCK_SH)
        folder = Path(tempfile.mkdtemp(prefix="building-", dir=cache))
        cleanup.callback(shutil.rmtree, folder, ignore_errors=True)
        yield folder


def cached_build(source: Path | str, options: list[str], settings: Mapping[str, Any]) -> Path:
    """The library's path. It is built again if any file that the compiler read has changed."""
    fixed = [(name, _setting_identity(value)) for name, value in settings.items()]
    relative = isinstance(source, str) or any(isinstance(v, (str, Path)) for v in settings.values())
    place = source.absolute() if isinstance(source, Path) else source
    key = _digest(
        _identity(compiler()), _cpu_features(), place, options, fixed, relative and os.getcwd()
    )
    home = _writable_cache() / key
    if library := _find(home):
        return library

    with _build_folder(home.parent) as folder:
        while True:
            began = time.time_ns()
            inputs = build(folder, source, options + assignments("--set", settings, folder))
            # A file that was saved meanwhile may not be what the compiler read.
            if not any(began < path.stat().st_ctime_ns < time.time_ns() for path in inputs):
                return _keep(home, folder, inputs)
