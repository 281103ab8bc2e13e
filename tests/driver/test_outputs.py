"""However a command ends, its files are all there or as they were, and there is nothing else."""

import itertools
import os
import resource
import shutil
import signal
import subprocess

import numpy as np
import pytest
from harness import ROOT
from harness.compiler import fake_linker

SOURCE = 'graph f(x: f32[]) -> (a, b, c) { a = x; b = x * load("w.npy"); c = b + 1 }'

# In `out` there are older files by some of these names.
COMMANDS = [
    "build k.og -o out/libk.so --separate-weights --depfile out/k.d",
    "build k.og -o out/libk.a",
    "build k.og -o out/k.o",
    "run k.og x=1 --evaluate -o out",
    "run k.og x=1 --evaluate -o out/new/newer",
    "run k.og x=1 --evaluate -o out/k.safetensors",
    "dump k.og --emit llvm -o out/k.ll",
    "explain k.og -o out/k.html",
]


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def restore(out):
    shutil.rmtree(out, ignore_errors=True)
    out.mkdir()
    for name in ("libk.so", "k.h", "b.npy", "k.html"):
        (out / name).write_text("from an earlier run")
    return contents(out)


@pytest.fixture
def out(opgraph, monkeypatch):
    (opgraph.folder / "k.og").write_text(SOURCE)
    np.save(opgraph.folder / "w.npy", np.arange(20_000, dtype=np.float32))
    monkeypatch.setenv("TMPDIR", str(opgraph.folder / "out"))
    return opgraph.folder / "out"


@pytest.fixture(scope="session")
def mishaps(tmp_path_factory):
    library = tmp_path_factory.mktemp("mishaps") / "mishaps.so"
    command = ["cc", "-shared", "-fPIC", ROOT / "tests/harness/mishaps.c", "-o", library]
    subprocess.run(command, check=True)
    return library


def heed_interrupts():
    """A shell's background jobs ignore one, and those under nohup the other."""
    for number in (signal.SIGINT, signal.SIGHUP):
        signal.signal(number, signal.SIG_DFL)


@pytest.mark.parametrize(
    ("words", "number", "plain"),
    [
        *((words, 0, False) for words in COMMANDS),
        *((words, signal.SIGINT, False) for words in COMMANDS[::2]),
        *((words, signal.SIGTERM, False) for words in COMMANDS[1::2]),
        (COMMANDS[4], 0, True),
        (COMMANDS[4], signal.SIGHUP, True),
    ],
)
def test_a_full_disk_or_a_signal_at_each_step(opgraph, out, mishaps, words, number, plain):
    mark = opgraph.folder / "mark"
    environment = os.environ | {
        "LD_PRELOAD": str(mishaps),
        "ASAN_OPTIONS": os.environ.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0",
        "MISHAP_SIGNAL": str(int(number)),
        "MISHAP_MARK": str(mark),
        **({"MISHAP_PLAIN": "1"} if plain else {}),
    }
    before, outcomes = restore(out), []
    for step in itertools.count(1):
        environment["MISHAP_AT"] = str(step)
        process = opgraph(*words.split(), status=None, env=environment, preexec_fn=heed_interrupts)
        if not mark.exists():
            break
        outcomes.append((process, contents(out)))
        mark.unlink()
        restore(out)

    finished = contents(out)
    assert process.returncode == 0 and finished != before and len(outcomes) >= 4
    assert not any(path.name.startswith(".") for path in finished)
    for process, left in outcomes:
        if number:
            assert process.returncode == -number and left in (before, finished)
        elif process.returncode:
            assert process.returncode == 1 and "No space left" in process.stderr and left == before
        else:
            assert left == finished


@pytest.mark.parametrize("words", COMMANDS[:3])
def test_a_disk_that_really_fills(opgraph, out, words):
    """It is tried at sizes that fail in the compiler's own writes and in the linker's."""
    unshare = ["unshare", "--mount", "--map-root-user"]
    if not shutil.which("unshare") or subprocess.run([*unshare, "true"]).returncode:
        pytest.skip("this user cannot mount a small disk")
    script = """
    for size in 4k 84k 100k 1m; do
        mount -t tmpfs -o size=$size none out
        "$@" && exit
        [ -z "$(ls -A out)" ] || exit 1
    done
    exit 1
    """
    out.mkdir()
    command = [*unshare, "sh", "-ec", script, "sh", opgraph.binary, *words.split()]
    process = subprocess.run(command, cwd=opgraph.folder, capture_output=True, text=True)
    assert process.returncode == 0 and process.stderr.count("No space left") >= 2, process.stderr


def test_a_limit_on_file_sizes(opgraph, out):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))

    before = restore(out)
    for words in COMMANDS[:6]:
        assert "error" in opgraph(*words.split(), status=1, preexec_fn=limit).stderr
        assert contents(out) == before


def test_a_path_too_long_for_one_of_the_files(opgraph, out):
    source = opgraph.file(f"graph f() -> (a, {'b' * 200}) {{ a = ones([]); {'b' * 200} = a }}")
    before = restore(out)
    for folder in ("out" + "/." * 1990, "out/new" + "/." * 1990):
        assert "too long" in opgraph("run", source, "--evaluate", "-o", folder, status=1).stderr
        assert contents(out) == before


@pytest.mark.parametrize("words", [COMMANDS[0], COMMANDS[2], "run k.og x=1 -o out/new"])
@pytest.mark.parametrize(
    ("script", "status", "message"),
    [
        ("echo out of cheese >&2; exit 1", 1, "fake ld failed: out of cheese"),
        ("kill -KILL $$", 1, "fake ld was stopped: Killed"),
        ("kill -INT 0", -signal.SIGINT, ""),  # Ctrl-C reaches the whole group
        ("kill -KILL 0", -signal.SIGKILL, ""),
    ],
)
def test_a_linker_that_stops_half_way(opgraph, out, words, script, status, message):
    environment = fake_linker(opgraph.folder, f'echo partial >"${{@: -1}}"; {script}')
    before = restore(out)
    options = {"env": environment, "start_new_session": True, "preexec_fn": heed_interrupts}
    assert message in opgraph(*words.split(), status=status, **options).stderr
    assert contents(out) == before


def test_no_linker(opgraph, out):
    before, environment = restore(out), os.environ | {"PATH": "/nowhere"}
    assert "install binutils" in opgraph(*COMMANDS[0].split(), status=1, env=environment).stderr
    assert contents(out) == before


def test_standard_output_is_written_as_it_is(opgraph, out):
    log = opgraph.folder / "log"
    log.write_text("earlier\n")

    def dump(path, *flags):
        with open(path, "a") as stream:
            command = [opgraph.binary, "dump", opgraph.folder / "k.og", *flags]
            return subprocess.run(command, stdout=stream, stderr=subprocess.PIPE, text=True)

    assert dump(log, "-o", "/proc/self/fd/1").returncode == 0
    assert log.read_text() == "earlier\n" + opgraph("dump", opgraph.folder / "k.og").stdout
    process = dump("/dev/full")
    assert process.returncode == 1 and "No space left" in process.stderr
