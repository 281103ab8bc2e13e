"""What the last release accepted, and what it wrote, still works."""

import fcntl
import io
import os
import shutil
import subprocess
import tarfile

import numpy as np
import pytest
from harness import ROOT, Compiler
from harness.examples import run_example
from harness.library import Library

RELEASE = "3903adba1e136244fe8a68281f3c10bd4805e539"
FOLDER = ROOT / "build/release"

SOURCE = """
graph network(x: f32[N, 3, 12, 12]) -> (y, total) {
  w = load("w.npy")
  v = tensor([1.0, 2.0, 0.5, 4.0, 1.5, 3.0, 2.5, 0.25], f32)
  found = max_pool(relu(batch_norm(conv(x, w, padding=1), v, v, v, v)), 2)
  rows = reshape(found, [N, 8, 36])
  y = attention(rows, rows, rows, causal=true)
  total = cumsum(sum(y, axis=[1, 2]), 0)
}
"""


def build_release():
    """Unoptimised, since it compiles only a few small graphs."""
    archive = subprocess.run(["git", "-C", ROOT, "archive", RELEASE], capture_output=True)
    if archive.returncode:
        pytest.skip("the history of the project is not at hand")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(FOLDER / "source")
    options = ["-GNinja", "-DCMAKE_BUILD_TYPE=None", "-DOG_TESTS=OFF", "-DOG_SHARED_LLVM=ON"]
    quiet = {"check": True, "stdout": subprocess.DEVNULL}
    subprocess.run(["cmake", "-S", FOLDER / "source", "-B", FOLDER, *options], **quiet)
    subprocess.run(["cmake", "--build", FOLDER, "--target", "opgraph"], **quiet)


@pytest.fixture
def release(opgraph, rng):
    """The released compiler, working in the same folder."""
    FOLDER.mkdir(parents=True, exist_ok=True)
    with open(FOLDER / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (FOLDER / "opgraph").exists():
            build_release()
    np.save(opgraph.folder / "w.npy", rng.standard_normal((8, 3, 3, 3), np.float32))
    (opgraph.folder / "k.og").write_text(SOURCE)
    return Compiler(FOLDER / "opgraph", opgraph.folder)


def build(compiler, source, name, *flags):
    (compiler.folder / name).mkdir()
    compiler("build", source, "-o", f"{name}/libk.so", *flags)
    return compiler.folder / name / "libk.so"


def assert_agree(first, second):
    x = np.random.default_rng(1).standard_normal((2, 3, 12, 12), np.float32) / 8
    expected, actual = (Library(path)["network"](x=x) for path in (first, second))
    for name, value in expected.items():
        np.testing.assert_allclose(actual[name], value, rtol=1e-4)


def check_examples(opgraph, release):
    for name in ("adam", "option_pricing"):
        old, new = (
            run_example(compiler, name, FOLDER / "source/examples")
            for compiler in (release, opgraph)
        )
        untimed = [line for line in old.splitlines() if " ms" not in line]
        assert untimed and set(untimed) <= set(new.splitlines())
    for path in (FOLDER / "source").glob("**/*.og"):
        if {"examples", "bench"} & set(path.relative_to(FOLDER).parts):
            flags = ("--set", "RANKS=2") if "[RANKS]" in path.read_text() else ()
            old = release("check", path, *flags, status=None)
            assert old.returncode or opgraph("check", path, *flags).stdout == old.stdout


def check_dumps(opgraph, release):
    old = build(release, "k.og", "old")
    for name in ("infer", "fold"):
        release("dump", "k.og", "--after", name, "-o", f"{name}.og")
        assert_agree(old, build(opgraph, f"{name}.og", name))


def check_weight_files(opgraph, release):
    """A weight file belongs to the library that was built with it, whose layouts it has."""
    source = opgraph.folder / "table.og"
    source.write_text('graph network(x: f32[N, 3, 12, 12]) -> (y) { y = x * load("t.npy") }')
    np.save(opgraph.folder / "t.npy", np.arange(432, dtype=np.float32).reshape(3, 12, 12))
    old = build(release, source, "old_table", "--separate-weights")
    new = build(opgraph, source, "new_table", "--separate-weights")
    (stored,) = old.parent.glob("*.weights")
    os.remove(new.parent / stored.name)
    shutil.copy(stored, new.parent)
    assert_agree(old, new)


def check_objects(opgraph, release):
    """An object of the release, with today's runtime; and its library, with today's context."""
    release("build", "k.og", "-o", "k.o")
    runtime = sorted(
        str(path)
        for part in ("core", "os", "ops")
        for path in (ROOT / "runtime" / part).glob("*.c")
    )
    command = [
        "cc",
        "-shared",
        "-fPIC",
        "-D_GNU_SOURCE",
        f"-I{ROOT}",
        "k.o",
        *runtime,
        "-o",
        "linked.so",
    ]
    subprocess.run(command, cwd=opgraph.folder, check=True)
    old, new = opgraph.folder / "old/libk.so", build(opgraph, "k.og", "new")
    assert_agree(old, opgraph.folder / "linked.so")

    x = np.ones((64, 3, 12, 12), np.float32)
    old, new = Library(old), Library(new)
    for maker, user in ((old, new), (new, old)):
        context = maker.context(threads=2)
        expected = user["network"](x=x)["y"]
        maker["network"](context, x=x)
        np.testing.assert_array_equal(user["network"](context, x=x)["y"], expected)


def test_the_release_still_works(opgraph, release):
    """One test, so that no other process waits while the release is built."""
    check_examples(opgraph, release)
    check_dumps(opgraph, release)
    check_weight_files(opgraph, release)
    check_objects(opgraph, release)
