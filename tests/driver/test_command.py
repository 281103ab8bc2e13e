"""The command line: usage, `run`'s arguments and outputs, and tensor files."""

import io
import json
import os
import pty
import struct
import subprocess
import time
import zipfile

import numpy as np
import onnx
import pytest
from harness import ALL, DTYPES, Library
from harness.compiler import fake_linker
from harness.foreign import is_foreign
from safetensors.numpy import load_file, save_file

SCALE = "graph scale(x: f32[N, M], gain: f32[]) -> (y) { y = x * gain }\n"
X = np.arange(6, dtype=np.float32).reshape(2, 3)


@pytest.fixture
def here(opgraph):
    (opgraph.folder / "scale.og").write_text(SCALE)
    np.save(opgraph.folder / "x.npy", X)
    return opgraph.folder


def identity(dtype, rank):
    extents = ", ".join(f"N{axis}" for axis in range(rank))
    return f"graph {dtype}_{rank}(x: {dtype}[{extents}]) -> (y) {{ y = x }}\n"


def scaled(opgraph, *words):
    opgraph("run", "scale.og", *words, "-o", "out")
    return np.load(opgraph.folder / "out/y.npy")


def npy_bytes(array, version=None):
    stream = io.BytesIO()
    np.lib.format.write_array(stream, array, version)
    return stream.getvalue()


def npy_with_header(header):
    return b"\x93NUMPY\1\0" + struct.pack("<H", len(header)) + header.encode() + bytes(24)


def npy_with_shape(shape):
    return npy_with_header(f"{{'descr': '<f4', 'fortran_order': False, 'shape': {shape}}}")


def safetensors_with(description):
    header = f'{{"x": {description}}}'.encode()
    return struct.pack("<Q", len(header)) + header + bytes(24)


def npz_bytes(member, method=zipfile.ZIP_STORED, name="x.npy"):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", method) as archive:
        archive.writestr(name, member)
    return stream.getvalue()


@pytest.mark.parametrize("command", ["check", "build", "run", "dump", "ops"])
def test_help(opgraph, command):
    assert opgraph(command, "--help").stdout.startswith(f"usage: opgraph {command}")
    assert f"  {command} " in opgraph("--help").stdout


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("", "usage: opgraph COMMAND"),
        ("biuld", "did you mean 'build'"),
        ("check", "needs a .og or .onnx file"),
        ("check scale.og --targte cuda", "did you mean '--target'"),
        ("check scale.og --target", "--target needs TARGET"),
        ("check scale.og --target z80", "z80"),
        ("check scale.og --seed 1", "'check' does not take --seed"),
        ("check scale.og N=3", "did you mean '--set N=3'"),
        ("check scale.og --set N", "--set needs NAME=VALUE"),
        ("build scale.og", "needs -o"),
        ("build scale.og -o scale.exe", "must end in .so, .a or .o"),
        (
            "dump scale.og --after parse",
            "infer fold shard batchnorm lower quantize precompute fuse schedule plan all",
        ),
        ("dump scale.og --after fold --emit kernels", "until after 'fuse'"),
        ("dump scale.og --emit ptx --target native", "only the cuda target"),
        ("run scale.og --threads 0", "--threads needs a whole number"),
        ("run scale.og --seed -1", "--seed needs a whole number"),
    ],
)
def test_bad_usage(opgraph, here, words, message):
    assert message in opgraph(*words.split(), status=2).stderr


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("x=x.npy", "input 'gain' (f32[]) is not given"),
        ("x=x.npy gian=1", "did you mean 'gain'"),
        ("x=x.npy gain=1 gain=2", "'gain' is given twice"),
        ("x=missing.npy gain=1", "cannot read 'missing.npy': No such file"),
        ("x=x.npy gain=x.npy", "'gain' is f32[], but is given f32[2, 3]"),
        ("x=x.npy gain=1 N=5", "is given f32[2, 3], where N is 5"),
        ("x=x.npy gain=1 N=-1", "size 'N' must be one integer"),
        ("x=x.npy gain=", "'gain' is given no value"),
        ("x=x.npy gain=1 -o scale.og/out", "cannot write 'scale.og/out/y.npy': Not a dir"),
    ],
)
def test_bad_arguments(opgraph, here, words, message):
    assert message in opgraph("run", "scale.og", *words.split(), status=1).stderr


def test_sizes_must_agree(opgraph, here):
    source = opgraph.file("graph f(x: f32[N, M], half: f32[N // 2], z: f32[M]) -> (y) { y = x }")
    opgraph("run", source, "x=x.npy", "half=[1]", "z=[1,2,3]")
    errors = opgraph("run", source, "x=x.npy", "half=[1,2]", "z=[1]", status=1).stderr
    assert "f32[2], where N is 2 (from 'x')" in errors and "f32[1], where M is 3" in errors


def test_choosing_a_graph(opgraph):
    source = opgraph.file(identity("i8", 0) + identity("u8", 0))
    assert "--graph: i8_0, u8_0" in opgraph("run", source, "x=1", status=2).stderr
    assert opgraph("run", source, "x=200", "--graph", "u8_0").stdout == "y: u8[] = 200\n"


def test_in_place_input_leaves_its_file_alone(opgraph, here):
    opgraph("run", opgraph.file("graph f(x: f32[N, M]) -> (x) { x = x + 1 }"), "x.npy", "-o", "o")
    assert np.array_equal(np.load(here / "o/x.npy"), X + 1)
    assert np.array_equal(np.load(here / "x.npy"), X)


def test_a_failed_run_writes_nothing(opgraph, here):
    source = opgraph.file("graph f(x: f32[N, M], i: i64[1]) -> (y) { y = gather(x, i, axis=0) }")
    assert "range" in opgraph("run", source, "x=x.npy", "i=[2]", "-o", "a/b", status=1).stderr
    assert not (here / "a").exists()


def test_a_private_file_stays_private(opgraph, here):
    (here / "y.npy").touch(0o600)
    source = opgraph.file("graph g() -> (y) { y = ones([2]) }")
    opgraph("run", source, "-o", "y.npy")
    assert (here / "y.npy").stat().st_mode & 0o777 == 0o600 and np.load(here / "y.npy").sum() == 2


def test_names_that_a_file_cannot_hold(opgraph, here):
    names = ["y" * 300, "y" * 301, "__metadata__"]
    source = opgraph.file(f"graph g() -> ({', '.join(names)}) {{ {', '.join(names)} = 1, 2, 3 }}")
    opgraph("run", source, "-o", "out")
    assert [np.load(here / "out" / f"{'y' * 240}{end}.npy") for end in ("", "_2")] == [1, 2]
    assert "reserves the name" in opgraph("run", source, "-o", "o.safetensors", status=1).stderr
    assert not (here / "o.safetensors").exists()


def test_an_output_too_large_for_memory(opgraph):
    source = opgraph.file("graph f(n: i64[]) -> (y) { y = ones([n]) }")
    assert "out of memory" in opgraph("run", source, f"n={2**55}", status=1).stderr


def test_seed(opgraph):
    source = opgraph.file("graph f() -> (y) { y = rand([4]) }")
    first, again, other = (opgraph("run", source, "--seed", n).stdout for n in (1, 1, 2))
    assert first == again != other
    assert opgraph("run", source, "--seed", 1, "--evaluate").stdout == first


def test_batch_goes_on_after_a_failure(opgraph, here):
    (here / "list").write_text("\ufeffgain=2\t-o\ta\r\n\ngain=oops\t-o\tb\ngain=3\t-o\tc")
    assert "line 3 of" in opgraph("run", "scale.og", "x.npy", "--batch", "list", status=1).stderr
    assert np.array_equal(np.load(here / "a/y.npy"), X * 2) and not (here / "b").exists()
    assert np.array_equal(np.load(here / "c/y.npy"), X * 3)


def test_the_files_of_a_batch_line(opgraph, here):
    np.savez(here / "all.npz", x=X, gain=np.float32(2))
    np.savez(here / "one.npz", gain=np.float32(5))
    (here / "list").write_text("one.npz\t-o\ta\n")
    opgraph("run", "scale.og", "all.npz", "--batch", "list")
    assert np.array_equal(np.load(here / "a/y.npy"), X * 5)

    text = """<ir_version: 10, opset_import: ["" : 21]>
    g (float[N, M] x, float gain) => (float[N, M] y) <float gain = {3}> { y = Mul(x, gain) }"""
    onnx.save(onnx.parser.parse_model(text), here / "m.onnx")
    assert (
        "'gain' in 'one.npz' is ignored"
        in opgraph("run", "m.onnx", "x.npy", "--batch", "list").stderr
    )


def test_source_on_standard_input(opgraph):
    assert "y: f32[N, M]" in opgraph("check", "-", input=SCALE).stdout
    assert "<stdin>:1:" in opgraph("check", "-", input="graph", status=1).stderr


def test_prints_as_numpy_does(opgraph, rng):
    arrays = [np.array(values, np.float32) for values in (1, 1e-5, 1e7, np.nan, -0.0, [], [1e-4])]
    arrays += [np.array(values) for values in (True, [True], -5, 1e16, 0.1, [1e-300, 1e5, np.inf])]
    for dtype in ("f16", "f32", "f64", "i8", "i64", "u64", "bool"):
        for shape in [(), (3,), (40,), (2, 30), (2, 2, 3), (2000,), (7, 200), (7, 8, 9, 3)]:
            for spread in (0, 1, 3):
                x = (1 + rng.random(shape)) * 10 ** (spread * rng.normal(size=shape))
                x = np.array(x * rng.choice([-1, 1], shape))
                if spread == 1 and dtype[0] == "f":
                    x = np.where(rng.random(shape) < 0.1, -np.inf, np.round(x, 2))
                arrays.append(x.astype(DTYPES[dtype]))

    names = {np.dtype(DTYPES[name]): name for name in ALL}
    lines, expected = [], ""
    for number, x in enumerate(arrays):
        np.save(opgraph.folder / f"{number}.npy", x)
        lines.append(f"--graph\t{names[x.dtype]}_{x.ndim}\tx={number}.npy\n")
        separator = "\n" if x.ndim else " "
        expected += f"y: {names[x.dtype]}{list(x.shape)} ={separator}{x!s}\n"
    (opgraph.folder / "list").write_text("".join(lines))
    source = opgraph.file("".join(identity(dtype, rank) for dtype in ALL for rank in range(5)))
    printed = opgraph("run", source, "--evaluate", "--batch", "list").stdout
    assert printed.splitlines() == expected.splitlines()


SAVED = {
    "version 1": npy_bytes(X, (1, 0)),
    "version 2": npy_bytes(X, (2, 0)),
    "version 3": npy_bytes(X, (3, 0)),
    "big-endian": npy_bytes(X.astype(">f4")),
    "Fortran order": npy_bytes(np.asfortranarray(X)),
    "both, in f64": npy_bytes(np.asfortranarray(X).astype(">f8")),
    "stored npz": npz_bytes(npy_bytes(X)),
    "compressed npz": npz_bytes(npy_bytes(X), zipfile.ZIP_DEFLATED),
}


@pytest.mark.parametrize("form", SAVED)
def test_files_as_people_save_them(opgraph, here, form):
    (here / "data").write_bytes(SAVED[form])
    assert np.array_equal(scaled(opgraph, "x=data", "gain=2"), X * 2)


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_npz_supplies_inputs_by_name(opgraph, here, save):
    save(here / "all.npz", note=np.array("text"), x=X, gain=np.float32(3), other=X + 1)
    assert np.array_equal(scaled(opgraph, "all.npz"), X * 3)
    assert np.array_equal(scaled(opgraph, "all.npz", "gain=2", "x=all.npz:other"), X * 2 + 2)
    assert np.array_equal(scaled(opgraph, "all.npz", "--set", "x=all.npz"), X * 3)
    errors = opgraph("run", "scale.og", "all.npz", "x=all.npz:y", status=1).stderr
    assert "no tensor named 'y': it holds 'note', 'x'" in errors

    save(here / "nameless.npz", X)
    assert "x=nameless.npz:arr_0" in opgraph("run", "scale.og", "nameless.npz", status=1).stderr
    assert np.array_equal(scaled(opgraph, "x=nameless.npz", "all.npz"), X * 3)


def test_npz_as_python_saves_it_serves_every_command(opgraph):
    """Python's numbers become f64 and i64."""
    np.savez_compressed(opgraph.folder / "a.npz", x=[0.5, 1.5, 2.5, 3.5], i=[3, 0], gain=2.0)
    source = opgraph.file(
        "graph f(x: f32[N], i: i32[M], gain: f16[]) -> (y) {"
        " y = gather(x, i, axis=0) * cast(gain, f32) }"
    )
    fixed = [word for name in ("x", "i", "gain") for word in ("--set", f"{name}=a.npz")]
    for words, printed in [
        (["run", "a.npz"], "[7. 1.]"),
        (["run", "a.npz", "--evaluate"], "[7. 1.]"),
        (["run", *fixed], "[7. 1.]"),
        (["bench", "a.npz", "--threads", 1], "N=4 M=2"),
    ]:
        process = opgraph(words[0], source, *words[1:])
        assert printed in process.stdout
        assert process.stderr.splitlines() == [
            "note: 'x' was converted from f64 to f32",
            "note: 'i' was converted from i64 to i32",
            "note: 'gain' was converted from f64 to f16",
        ]
    assert "N=4 M=2" in opgraph("explain", source, "a.npz").stdout


@pytest.mark.parametrize("command", ["run", "explain", "bench"])
def test_npz_gives_a_model_what_it_needs_at_compile_time(opgraph, command):
    helper = pytest.importorskip("onnx.helper")
    node = helper.make_node("ReduceSum", ["x", "axes"], ["y"], keepdims=0)
    info = helper.make_tensor_value_info
    inputs = [info("x", 1, ["rows", 3]), info("axes", 7, [1])]
    model = helper.make_model(helper.make_graph([node], "g", inputs, [info("y", 1, None)]))
    (opgraph.folder / "m.onnx").write_bytes(model.SerializeToString())
    np.savez(opgraph.folder / "a.npz", x=X, axes=[0])
    printed = opgraph(command, "m.onnx", "a.npz").stdout
    assert ("[3. 5. 7.]" if command == "run" else "rows=2") in printed


def test_every_dtype_through_safetensors_and_npy(opgraph, rng):
    given = {f"x_{name}": rng.integers(0, 99, (3, 1, 5)).astype(DTYPES[name]) for name in ALL}
    save_file(given, opgraph.folder / "in.safetensors", metadata={"format": "np"})
    inputs = ", ".join(f"x_{name}: {name}[3, 1, N]" for name in ALL)
    body = "; ".join(f"x_{name} = flip(x_{name}, 0)" for name in ALL)
    source = opgraph.file(f"graph f({inputs}) -> ({', '.join(given)}) {{ {body} }}")
    opgraph("run", source, "in.safetensors", "-o", "flipped")
    opgraph("run", source, *(f"flipped/{name}.npy" for name in given), "-o", "out.safetensors")
    returned = load_file(opgraph.folder / "out.safetensors")
    for name, x in given.items():
        assert returned[name].dtype == x.dtype and np.array_equal(returned[name], x)
        assert np.load(opgraph.folder / f"flipped/{name}.npy").tobytes() == x[::-1].tobytes()


@pytest.mark.parametrize(
    ("dtype", "given", "status", "message"),
    [
        ("f32", np.float64([0.5]), 0, "note: 'x' was converted from f64 to f32\n"),
        ("f16", np.float32([1e9]), 0, "1 of its values became infinite"),
        ("i8", np.int64([-128, 127]), 0, "converted from i64 to i8"),
        ("i8", np.int64([128]), 1, "128 does not fit"),
        ("u64", np.int8([-1]), 1, "-1 does not fit"),
        ("i64", np.uint64([2**63]), 1, f"{2**63} does not fit"),
        ("u8", np.int16([0, 255]), 0, "converted from i16 to u8"),
        ("i32", np.uint32([2**31]), 1, f"{2**31} does not fit"),
        ("i32", np.float64([1]), 1, "float data is not converted to integer"),
        ("f32", np.int64([1]), 1, "integer data is not converted to float"),
        ("bool", np.uint8([1]), 1, "integer data is not converted to bool"),
    ],
)
@pytest.mark.parametrize("words", [["x.npy"], ["--set", "x=x.npy"]], ids=["input", "set"])
def test_conversion(opgraph, dtype, given, status, message, words):
    np.save(opgraph.folder / "x.npy", given)
    source = opgraph.file(identity(dtype, 1))
    assert message in opgraph("run", source, *words, "-o", "y.npy", status=status).stderr
    if status == 0:
        assert np.array_equal(np.load(opgraph.folder / "y.npy"), given.astype(DTYPES[dtype]))


DAMAGED = {
    "is empty": b"",
    "is not a .npy, .npz or safetensors file": b"1,2,3\n4,5,6\n",
    "Git LFS pointer": b"version https://git-lfs.github.com/spec/v1\n",
    "cut short in its header": npy_bytes(X)[:40],
    "claims 24 bytes of data, and 23 are there": npy_bytes(X)[:-1],
    "claims 4000000000000 bytes": npy_with_shape((10**6, 10**6)),
    "shape that overflows": npy_with_shape((2**40, 0, 2**40)),
    "more than 16 axes": npy_with_shape((1,) * 17),
    "malformed header": npy_with_shape((-1, 3)),
    "version 9": b"\x93NUMPY\x09" + npy_bytes(X)[7:],
    "Python objects": npy_bytes(np.array([[None]])),
    "complex numbers": npy_bytes(X.astype(complex)),
    "long doubles": npy_bytes(X.astype(np.longdouble)),
    "PyTorch checkpoint": npz_bytes(b"", name="model/data.pkl"),
    "structured array": npy_bytes(np.zeros(1, "f4,f4")),
    "damaged or cut short": npz_bytes(npy_bytes(X))[:-30],
    "'x' in 'data' is damaged": npz_bytes(npy_bytes(X)).replace(X.tobytes(), bytes(24)),
    "other than deflate": npz_bytes(npy_bytes(X), zipfile.ZIP_BZIP2),
    "has a malformed header": safetensors_with("[" * 5000),
    "described wrongly": safetensors_with('{"dtype":"F32","shape":[2,3],"data_offsets":[24,0]}'),
    "is given 8": safetensors_with('{"dtype":"F32","shape":[2,3],"data_offsets":[0,8]}'),
    "claims 32 bytes": safetensors_with('{"dtype":"F32","shape":[2,3],"data_offsets":[8,32]}'),
    "type 'F8_E4M3'": safetensors_with('{"dtype":"F8_E4M3","shape":[1],"data_offsets":[0,1]}'),
}


@pytest.mark.parametrize("message", DAMAGED)
def test_damaged_files(opgraph, here, message):
    (here / "data").write_bytes(DAMAGED[message])
    assert message in opgraph("run", "scale.og", "x=data", "gain=1", status=1).stderr


def test_tensor_from_a_pipe(opgraph, here):
    wide = np.ones((300, 300), np.float32)
    command = [opgraph.binary, "run", "scale.og", "x=/dev/stdin", "gain=2", "-o", "y.npy"]
    subprocess.run(command, input=npy_bytes(wide), cwd=here, check=True)
    assert np.array_equal(np.load(here / "y.npy"), wide * 2)


# The last is in Latin-1, and so not text at all to a UTF-8 system.
@pytest.mark.parametrize(
    "name", ["with space", "déjà", "-dash", "a=b:c", "$(x);'\"%s", "caf\udce9"]
)
def test_awkward_paths(opgraph, name):
    """As a source, an import's folder, a weight file's, an input and every kind of output."""
    here = opgraph.folder
    (here / name).mkdir()
    (here / name / "bump.og").write_text('fn bump(x) { return x + load("w.npy") }')
    np.save(here / name / "w.npy", np.ones((200, 3), np.float32))
    source = f"{name}/{name}.og"
    (here / source).write_text('import "bump.og"\ngraph f(x: f32[3]) -> (y) { y = bump(x) }')
    np.save(here / f"{name}.npy", X[1])
    np.savez(here / f"{name}.npz", x=X[1], other=X[0])
    for number, given in enumerate([f"x={name}.npy", f"{name}.npz", f"x={name}.npz:x"]):
        opgraph("run", source, given, "-o", f"{name}/{name}{number}")
        assert (np.load(here / name / f"{name}{number}/y.npy") == X[1] + 1).all()

    for suffix in ("a", "o", "so"):
        flags = ["-g", "--separate-weights", "--depfile", f"{name}/{name}.d"]
        opgraph("build", "-o", f"{name}/{name}.{suffix}", *flags, "--", source)
    assert (Library(here / name / f"{name}.so")["f"](x=X[1])["y"] == X[1] + 1).all()
    subprocess.run(["cc", "-fsyntax-only", here / name / f"{name}.h"], check=True)
    for suffix in ("txt", "json", "html"):
        opgraph("explain", source, "-o", f"{name}.{suffix}")
    facts = json.loads((here / f"{name}.json").read_text())
    assert facts["file"] == source.replace("\udce9", "\ufffd")
    opgraph("dump", source, "-o", f"{name}.dump.og")
    assert "f32[200, 3]" in opgraph("check", f"{name}.dump.og").stdout


def on_terminal(opgraph, words, environment, until=b""):
    """What the command writes to a terminal. It is told through a file when `until` has come."""
    ours, theirs = pty.openpty()
    environment = {k: v for k, v in environment.items() if k != "NO_COLOR"} | {"TERM": "xterm"}
    process = subprocess.Popen(
        [opgraph.binary, *words.split()], cwd=opgraph.folder, stderr=theirs, env=environment
    )
    os.close(theirs)
    seen, deadline = b"", time.monotonic() + 60
    with open(ours, "rb", buffering=0) as terminal:
        try:
            while time.monotonic() < deadline and (more := terminal.read(4096)):
                seen += more
                if until in seen:
                    (opgraph.folder / "seen").touch()
        except OSError:  # how a terminal says that its other end has closed
            pass
    process.wait()
    return seen


def test_colour_only_on_a_terminal(opgraph):
    assert b"\033[1;31merror" in on_terminal(opgraph, "check missing.og", os.environ)
    assert "\033" not in opgraph("check", "missing.og", status=1).stderr


def test_progress_of_a_long_compile(opgraph, here):
    script = 'for _ in $(seq 600); do [ -e seen ] && break; sleep 0.1; done; exec /usr/bin/ld "$@"'
    words, line = "build scale.og -o libk.so", b"compiling: codegen"
    seen = on_terminal(opgraph, words, fake_linker(here, script), until=line)
    assert line in seen and seen.endswith(b"\r\033[K")


def test_time_passes(opgraph, here):
    report = opgraph("build", "scale.og", "-o", "libk.a", "--time-passes").stderr
    stages = [line.split()[0] for line in report.splitlines() if line.endswith(" ms")]
    assert stages == [
        "infer",
        "fold",
        "shard",
        "batchnorm",
        "lower",
        "quantize",
        "precompute",
        "fuse",
        "schedule",
        "plan",
        "codegen",
        "total",
    ]


def test_completion(opgraph):
    def complete(*words):
        script = opgraph("help", "--completion").stdout
        script += 'COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _opgraph; echo "${COMPREPLY[*]}"'
        return subprocess.check_output(["bash", "-c", script, "bash", "opgraph", *words], text=True)

    assert complete("bu") == "build\n"
    assert complete("run", "k.og", "--th") == "--threads\n"
    assert complete("dump", "k.og", "--after", "f") == "fold fuse\n"


@pytest.mark.portable
def test_run_on_the_target(opgraph, here):
    if is_foreign(opgraph.target):
        errors = opgraph("run", "scale.og", "x.npy", "gain=2", "--target", opgraph.target, status=1)
        assert "cannot run" in errors.stderr
        return
    source = opgraph.file(
        "graph f(x: f32[N, M], k: f32[]) -> (x, y, none) { y = x * k; x = x + 1; none = x[:0] }"
    )
    process = opgraph(
        "run", source, "x.npy", "k=2", "--target", opgraph.target, "-o", "out", status=None
    )
    if process.returncode == 1 and any(word in process.stderr for word in ("CUDA", "processor")):
        pytest.skip(process.stderr)
    assert np.array_equal(np.load(here / "out/x.npy"), X + 1)
    assert np.array_equal(np.load(here / "out/y.npy"), X * 2)
    assert np.load(here / "out/none.npy").shape == (0, 3)


@pytest.mark.parametrize(("end", "encoding"), [("\r", "utf-8"), ("\r\n", "utf-16")])
def test_batch_as_editors_save_it(opgraph, here, end, encoding):
    lines = ["gain=2\t-o\ta", "  \t ", "gain=oops\t-o\tb", "gain=3\t-o\tc\t "]
    (here / "list").write_bytes(end.join(lines).encode(encoding))
    errors = opgraph("run", "scale.og", "x.npy", "--batch", "list", status=1).stderr
    assert "line 3 of" in errors and errors.count(" failed") == 1
    assert np.array_equal(np.load(here / "c/y.npy"), X * 3) and (here / "a").exists()
