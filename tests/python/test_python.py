"""The Python module, as the build tree has it."""

import signal
import subprocess
import sys
import threading
import time
import tracemalloc

import numpy as np
import pytest
from harness import DTYPES, Unavailable
from harness.compiler import fake_linker
from harness.foreign import is_foreign
from harness.isolation import in_child

SCALE = "graph scale(x: f32[N, 3], gain: f32[]) -> (y) { y = x * gain }"
X = np.arange(6, dtype=np.float32).reshape(2, 3)


@pytest.fixture
def og(opgraph, monkeypatch, tmp_path_factory):
    monkeypatch.syspath_prepend(opgraph.binary.parent / "python")
    monkeypatch.setenv("OPGRAPH_CACHE", str(tmp_path_factory.getbasetemp() / "cache"))
    monkeypatch.chdir(opgraph.folder)
    pytest.importorskip("opgraph._core", reason="the build found no Python with NumPy")
    return sys.modules["opgraph"]


class Foreign:
    """A tensor of some other library, which offers only DLPack."""

    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


def test_ways_to_call(og):
    f = og.compile_text(SCALE)
    assert repr(f) == "<graph scale(x: f32[N, 3], gain: f32[]) -> (y: f32[N, 3])>"
    assert f.sizes == ("N",) and f.inputs[0] == og.Port("x", "f32", ("N", 3), False)
    strided = np.repeat(X, 2, axis=1)[:, ::2]
    for x in (X, X.tolist(), X.astype("f8"), X.astype(">f4"), strided, *map(Foreign, (X, strided))):
        for y in (f(x, 2), f(x, gain=2.0), f(gain=np.float32(2), x=x), f(x, np.array(2.0), N=2)):
            assert y.dtype == np.float32 and np.array_equal(y, X * 2)
    assert f(X[:0], 1).shape == (0, 3)


@pytest.mark.parametrize("wrap", [np.asarray, Foreign])
def test_nothing_is_copied(og, wrap):
    f = og.compile_text(SCALE)
    x, y = np.ones((100_000, 3), np.float32), np.zeros((100_000, 3), np.float32)
    out = wrap(y)
    tracemalloc.start()
    assert f(wrap(x), 3, out=out) is out
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < x.nbytes / 10 and (y == 3).all()


def test_in_place_and_several_outputs(og):
    f = og.compile_text("graph f(x: i32[N], n: i64[]) -> (x, r) { x = x + 1; r = arange(n) }")
    x = np.int32([1, 2])
    same, r = f(x, 3)
    assert same is x and x.tolist() == [2, 3] and r.tolist() == [0, 1, 2]
    assert f(x, 3, out=(None, r))[1] is r
    for unwritable in (x.astype(np.int64), [1, 2], np.broadcast_to(x, 2), np.tile(x, 2)[::2]):
        with pytest.raises(TypeError, match="is written"):
            f(unwritable, 3)
    with pytest.raises(ValueError, match=r"given shape \(3,\)"):
        f(x, 4, out=(None, r))


def test_more_arguments_than_fit_on_the_stack(og):
    names = [f"x{i}" for i in range(40)]
    inputs = ", ".join(f"{name}: bf16[2]" for name in names)
    y = og.compile_text(f"graph f({inputs}) -> (y) {{ y = add({', '.join(names)}) }}")(
        *[np.ones(2, DTYPES["bf16"])] * 40
    )
    assert y.dtype == DTYPES["bf16"] and y.tolist() == [40, 40]


def test_lists_of_integers_past_i64(og):
    f = og.compile_text("graph f(u: u64[N], x: f32[M]) -> (v, y) { v, y = u + 0, x + 0 }")
    v, y = f([2**63 + 1, 1], [2**70])
    assert (v.tolist(), y.tolist()) == ([2**63 + 1, 1], [2**70])
    with pytest.raises(OverflowError):
        f([2**64], [0])


def test_wrong_arguments(og):
    f = og.compile_text("graph f(x: f32[N, 3], i: u8[N // 2]) -> (y) { y = gather(x, i, axis=0) }")
    for error, message, arguments, named in [
        (TypeError, "'i' is missing", [X], {}),
        (TypeError, "too many", [X, [0], 1], {}),
        (TypeError, "'x' is given twice", [X, [0]], {"x": X}),
        (TypeError, "no input or size named 'j'", [X], {"j": 1}),
        (TypeError, "cannot take int64", [X.astype(np.int64), [0]], {}),
        (TypeError, "cannot take float64", [X, [0.5]], {}),
        (TypeError, "cannot take", ["text", [0]], {}),
        (OverflowError, "cannot hold 256", [X, [256]], {}),
        (ValueError, r"given shape \(3,\)", [X[0], [0]], {}),
        (ValueError, r"given shape \(2,\), where N = 2", [X, [0, 0]], {}),
        (ValueError, "may not overlap 'x'", [X, [0]], {"out": X[1:]}),
        (og.CallError, "range", [X, [2]], {}),
    ]:
        with pytest.raises(error, match=message):
            f(*arguments, **named)


def test_numbers_must_fit(og):
    dtypes = ["i8", "u8", "i64", "u64"]
    source = "".join(f"graph of_{t}(x: {t}[]) -> (y) {{ y = x }}\n" for t in dtypes)
    for dtype in dtypes:
        f, limits = og.compile_text(source, f"of_{dtype}"), np.iinfo(DTYPES[dtype])
        assert f(limits.min) == limits.min and f(limits.max) == limits.max
        for number in (limits.min - 1, limits.max + 1, True, 1.0):
            with pytest.raises((OverflowError, TypeError)):
                f(number)


def test_calls_keep_no_references(og):
    f, x = og.compile_text(SCALE), X.copy()
    before = sys.getrefcount(x)
    for _ in range(100):
        f(x, 1), f(Foreign(x), 1)
        with pytest.raises(ValueError):
            f(x, [1])
    assert sys.getrefcount(x) == before


def test_compile_errors(og):
    with pytest.raises(og.CompileError, match=r"(?s)<stdin>:1:.*did you mean 'exp'"):
        og.compile_text("graph f(x: f32[1]) -> (y) { y = exq(x) }")
    with pytest.raises(og.CompileError, match="No such file"):
        og.compile("-missing.og")


def test_settings_and_choice_of_graph(og):
    source = SCALE + "\ngraph exp(x: f32[]) -> (y) { y = x }"
    with pytest.raises(ValueError, match="scale, exp"):
        og.compile_text(source)
    for x in (X, X + 1):
        assert np.array_equal(og.compile_text(source, "scale", set={"x": x, "gain": 2})(), x * 2)


def test_seed(og):
    f = og.compile_text("graph f() -> (y) { y = rand([4]) }", threads=1)
    first, second = f(), f()
    f.seed(0)
    assert np.array_equal(f(), first) and not np.array_equal(first, second)


def test_cache_follows_every_file(og, opgraph, monkeypatch):
    here = opgraph.folder / "my $models #1"
    here.mkdir()
    (here / "k.og").write_text('import "b.og"\ngraph k() -> (y) { y = bump(load("w.npy")) }')
    (here / "b.og").write_text("fn bump(x) { return x + 1 }")
    np.save(here / "w.npy", np.float32([1]))
    builds, build = [], og._build.build
    monkeypatch.setattr(og._build, "build", lambda *words: builds.append(words) or build(*words))

    old = og.compile(here / "k.og")
    assert old() == og.compile(here / "k.og")() == 2 and len(builds) == 1
    np.save(here / "w.npy", np.float32([5]))
    assert og.compile(here / "k.og")() == 6
    (here / "b.og").write_text("fn bump(x) { return x + 2 }")
    assert og.compile(here / "k.og")() == 7 and old() == 2 and len(builds) == 3


def test_cache_keeps_nothing_of_a_build_that_fails(og, opgraph, monkeypatch):
    """The linker stands for whatever goes wrong half way: a full disk, Ctrl-C, or a kill."""
    cache = opgraph.folder / "cache"
    monkeypatch.setenv("OPGRAPH_CACHE", str(cache))
    monkeypatch.setenv("PYTHONPATH", str(opgraph.binary.parent / "python"))
    script = (
        "import signal, numpy, opgraph; signal.signal(signal.SIGINT, signal.default_int_handler);"
        f"opgraph.compile_text({SCALE!r}, set={{'x': numpy.ones((2, 3))}})"
    )

    def attempt(linker):
        options = {"env": fake_linker(opgraph.folder, linker), "start_new_session": True}
        return subprocess.run([sys.executable, "-c", script], capture_output=True, **options)

    assert b"No space left" in attempt("echo No space left; exit 1").stderr
    assert b"KeyboardInterrupt" in attempt("kill -INT 0").stderr
    assert list(cache.iterdir()) == []
    # Python is given no chance to clear up after this one, so the next build does.
    assert attempt("kill -TERM 0").returncode == -signal.SIGTERM
    with og._build._build_folder(cache) as busy:
        assert np.array_equal(og.compile_text(SCALE)(X, 2), X * 2)
        assert list(cache.glob("building-*")) == [busy]
    assert len(list(cache.iterdir())) == 1


def test_cache_follows_a_link_that_changes(og, opgraph):
    link = opgraph.folder / "latest.npy"
    for gain in (2, 3):
        np.save(f"{gain}.npy", np.float32(gain))
        link.unlink(missing_ok=True)
        link.symlink_to(f"{gain}.npy")
        assert np.array_equal(og.compile_text(SCALE, set={"gain": link.name})(X), X * gain)


def test_cache_behind_a_link(og, opgraph, monkeypatch):
    (opgraph.folder / "real").mkdir()
    (opgraph.folder / "link").symlink_to("real")
    monkeypatch.setenv("OPGRAPH_CACHE", "link")
    og.compile_text(SCALE, set={"x": X})
    monkeypatch.delattr(og._build, "build")
    assert np.array_equal(og.compile_text(SCALE, set={"x": X})(2), X * 2)


def test_loading_a_rebuilt_library(og, opgraph):
    graphs = []
    for value in (1, 2):
        opgraph(
            "build", opgraph.file(f"graph k() -> (y) {{ y = ones([]) * {value} }}"), "-o", "k.so"
        )
        graphs.append(og.load("k.so"))
    assert [f() for f in graphs] == [1, 2]
    with pytest.raises(OSError, match="not built by opgraph"):
        og.load(og._core.__file__)


@pytest.mark.parametrize("threads", [0, 2])
def test_threads_share_a_graph(og, threads):
    f, x, right = og.compile_text(SCALE, threads=threads), np.ones((50_000, 3), np.float32), []

    def work(gain):
        right.append(all((f(x, gain) == gain).all() for _ in range(20)))

    workers = [threading.Thread(target=work, args=(gain,)) for gain in range(4)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    assert right == [True] * 4


def test_the_gil_is_released(og):
    """With switching put off for good, the other thread can run only if a call lets it."""
    f, x = og.compile_text(SCALE, threads=1), np.ones((300_000, 3), np.float32)
    y, gain, gate, ran = np.empty_like(x), np.array(1, np.float32), threading.Lock(), []
    gate.acquire()
    other = threading.Thread(target=lambda: ran.append(gate.acquire()))
    other.start()
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    try:
        gate.release()
        deadline = time.monotonic() + 60
        while not ran and time.monotonic() < deadline:
            f(x, gain, out=y)
        assert ran
    finally:
        sys.setswitchinterval(interval)
        other.join()


@pytest.mark.portable
def test_on_the_target(og, opgraph):
    if is_foreign(opgraph.target):
        pytest.skip(f"this interpreter cannot load code for {opgraph.target}")
    source = "graph f(x: f32[N, 3], k: f32[]) -> (x, y) { y = x * k; x = x + 1 }"
    f = og.compile_text(source, target=opgraph.target)

    def call():
        try:
            return f(X.copy(), 2)
        except og.CallError as error:
            if "driver" in str(error) or "processor" in str(error):
                raise Unavailable(str(error)) from error
            raise

    # CUDA, once started in this process, would be lost to the children that later tests fork.
    x, y = in_child(call)
    assert np.array_equal(x, X + 1) and np.array_equal(y, X * 2)


def test_onnx_backend(og):
    helper = pytest.importorskip("onnx.helper")
    from opgraph import backend

    node = helper.make_node("ReduceSum", ["in/x", "axes"], ["y"], keepdims=0)
    inputs = [
        helper.make_tensor_value_info("in/x", 1, ["rows", 3]),
        helper.make_tensor_value_info("axes", 7, [1]),
    ]
    graph = helper.make_graph([node], "g", inputs, [helper.make_tensor_value_info("y", 1, None)])
    prepared = backend.prepare(helper.make_model(graph))
    for axis in (0, 1, 0):
        assert np.array_equal(prepared.run([X, np.int64([axis])])["y"], X.sum(axis))
    with pytest.raises(og.CompileError, match="NoSuchOp"):
        backend.run_node(helper.make_node("NoSuchOp", ["x"], ["y"]), [X])


def test_threads_with_sizes_that_are_drawn_or_changing(og):
    drawn = og.compile_text(
        "graph g(n: i64[]) -> (y) { y = ones([sum(cast(rand([n]) < 0.5, i64))], i64) }"
    )
    counted = og.compile_text("graph g(x: i64[N]) -> (y) { y = ones([sum(x)], i64) }")
    x, lengths, wrong = np.zeros(100_000, np.int64), set(), []

    def work():
        for turn in range(200):
            y = drawn(10_000)
            lengths.add(len(y))
            x[:] = turn % 2
            try:
                wrong.extend([] if (y == 1).all() and (counted(x) == 1).all() else [turn])
            except og.CallError as error:
                wrong.extend([] if "was sized for" in str(error) else [error])

    threads = [threading.Thread(target=work) for _ in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert wrong == [] and len(lengths) > 50


def test_forking_during_a_call(og):
    f = og.compile_text("graph g(x: f32[N, N]) -> (y) { y = sum(x @ x) }", threads=2)
    x, stop = np.ones((600, 600), np.float32), threading.Event()

    def work():
        while not stop.is_set():
            f(x)

    thread = threading.Thread(target=work)
    thread.start()
    try:
        for _ in range(5):
            assert in_child(lambda: float(f(x))) == 600**3
    finally:
        stop.set()
        thread.join()


class Immutable(bytes):
    """As a JAX array: its capsule has no version, and so no flags, but its buffer is read-only."""

    def __dlpack__(self, **options):
        return self.array.__dlpack__()


class Negated(Foreign):
    """As a PyTorch view whose sign has yet to be applied."""

    def is_neg(self):
        return True

    def resolve_neg(self):
        return -np.from_dlpack(self)


def test_what_dlpack_says_and_does_not_say(og):
    f = og.compile_text(SCALE)
    frozen, immutable = X.copy(), Immutable()
    frozen.flags.writeable = False
    immutable.array = X.copy()
    for out in (Foreign(frozen), immutable, Negated(X.copy())):
        with pytest.raises(TypeError, match="needs a writable"):
            f(X, 2, out=out)
    assert np.array_equal(frozen, X) and np.array_equal(immutable.array, X)
    assert np.array_equal(f(Foreign(frozen), 2), X * 2)
    assert np.array_equal(f(Negated(X), 2), X * -2)


def test_the_backend_gives_outputs_that_repeat_or_are_inputs(og):
    onnx = pytest.importorskip("onnx")
    from opgraph import backend

    model = onnx.parser.parse_model("""<ir_version: 10, opset_import: ["" : 21]>
        g (float[2, 3] x) => (float[2, 3] y, float[2, 3] x, float[2, 3] y) { y = Neg(x) }""")
    read_only = np.broadcast_to(X, X.shape)
    assert np.array_equal(backend.prepare(model).run([read_only]), [-X, X, -X])


def test_the_backend_takes_a_value_for_an_initializer(og):
    onnx = pytest.importorskip("onnx")
    from opgraph import backend

    model = onnx.parser.parse_model("""<ir_version: 10, opset_import: ["" : 21]>
        g (float[2, 3] x, float gain) => (float[2, 3] y) <float gain = {2}> { y = Mul(x, gain) }""")
    prepared, five = backend.prepare(model), np.float32(5)
    for inputs, gain in [([X], 2), ({"x": X, "gain": five}, 5), ([X, five], 5), ({"x": X}, 2)]:
        assert np.array_equal(prepared.run(inputs).y, X * gain)
