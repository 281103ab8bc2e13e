"""One Windows under Wine, shared by all the processes that are running tests.

Left to itself, Wine's server stops after each program, and a program that starts meanwhile fails if
that is slow. So the first process to need the server makes it stay, and the last to leave stops it.
"""

import atexit
import fcntl
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

from .isolation import require, run_to_end

PREFIX = Path(__file__).resolve().parents[2] / "build/wine"
ENVIRONMENT = ["env", f"WINEPREFIX={PREFIX}", "WINEDEBUG=-all", "LC_ALL=C.UTF-8"]
ENVIRONMENT += ["WINEDLLOVERRIDES=mscoree,mshtml,winedbg.exe,winemenubuilder.exe="]


@cache
def wine():
    """The start of a command. Its Windows takes seconds to set up, and so is kept."""
    require("wine", "wineserver")
    PREFIX.mkdir(parents=True, exist_ok=True)
    with _one_at_a_time():
        users = open(PREFIX / "users", "w")
        try:
            if _is_alone(users):
                _start()
        except BaseException:
            users.close()
            raise
        fcntl.flock(users, fcntl.LOCK_SH)
        atexit.register(_leave, users)
    return [*ENVIRONMENT, "wine"]


def _leave(users):
    with _one_at_a_time(), users:
        if _is_alone(users):
            _stop()


@contextmanager
def _one_at_a_time():
    with open(PREFIX / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def _is_alone(users):
    with suppress(BlockingIOError):
        fcntl.flock(users, fcntl.LOCK_EX | fcntl.LOCK_NB)
        return True
    return False


def _start():
    _stop()  # what a killed run left
    for command in (["wineserver", "--persistent"], ["wine", "wineboot"]):
        process = run_to_end([*ENVIRONMENT, *command])
        assert process.returncode == 0, process.stderr


def _stop():
    for option in ("--kill", "--wait"):
        run_to_end([*ENVIRONMENT, "wineserver", option])
