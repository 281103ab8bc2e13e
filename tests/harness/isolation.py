"""Calls made in a child process, so that a crash or a hang fails one call and not the run."""

import os
import pickle
import shutil
import signal
import subprocess
import tempfile
import traceback
from dataclasses import dataclass, field

HANG_SECONDS = 600


class Unavailable(Exception):
    """This machine cannot run the target."""


@dataclass
class Call:
    graph: str
    inputs: dict = field(default_factory=dict)
    seed: int = 0
    threads: int = 0  # 0 is the default count
    # Each buffer lies against an unmapped page: the one after it, or else the one before it.
    guard_after: bool = True


@dataclass
class Failure:
    message: str
    # Whether this was an orderly refusal: a diagnostic or a status.
    reported: bool = True


def require(*programs):
    for program in programs:
        if not shutil.which(program):
            raise Unavailable(f"{program} is not installed")


def run_to_end(command, given=b"", **options):
    """Through files, since Wine's server outlives a program and would keep its pipes open."""
    with (
        tempfile.TemporaryFile() as stdin,
        tempfile.TemporaryFile() as stdout,
        tempfile.TemporaryFile() as stderr,
    ):
        stdin.write(given)
        stdin.seek(0)
        process = subprocess.run(
            command, stdin=stdin, stdout=stdout, stderr=stderr, timeout=HANG_SECONDS, **options
        )
        stdout.seek(0)
        stderr.seek(0)
        process.stdout, process.stderr = stdout.read(), stderr.read().decode(errors="replace")
    return process


def in_child(function):
    """Returns function(), run in a fork, or a Failure if the fork died."""
    reader, writer = os.pipe()
    child = os.fork()
    if child == 0:
        try:
            for number in (signal.SIGALRM, signal.SIGSEGV, signal.SIGBUS, signal.SIGFPE):
                signal.signal(number, signal.SIG_DFL)
            signal.alarm(HANG_SECONDS)
            try:
                result = function()
            except Unavailable as reason:
                result = reason
            except Exception:
                result = RuntimeError(traceback.format_exc())
            with open(writer, "wb") as pipe:
                pickle.dump(result, pipe)
        finally:
            os._exit(0)
    os.close(writer)
    with open(reader, "rb") as pipe:
        data = pipe.read()
    status = os.waitpid(child, 0)[1]
    if os.WIFSIGNALED(status):
        return Failure(f"died of {signal.Signals(os.WTERMSIG(status)).name}", reported=False)
    result = pickle.loads(data)
    if isinstance(result, Exception):
        raise result
    return result


def bisect(attempt, items):
    """attempt(items) gives a result for each item, or one Failure: then finds whose it is."""
    if not items:
        return []
    results = attempt(items)
    if not isinstance(results, Failure):
        return results
    if len(items) == 1:
        return [results]
    half = len(items) // 2
    parts = bisect(attempt, items[:half]) + bisect(attempt, items[half:])
    if not any(isinstance(part, Failure) for part in parts):
        return [Failure(f"only beside other graphs: {results.message}", False)] + parts[1:]
    return parts
