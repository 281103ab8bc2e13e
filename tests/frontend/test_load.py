"""Weights from .npy, .npz and safetensors files, and those as inputs and outputs of `run`."""

import io
import itertools
import zipfile

import numpy as np
import pytest
from harness import ALL, Call, difference, f32, samples
from harness.compiler import load_npy
from safetensors import deserialize
from safetensors.numpy import save_file


@pytest.fixture
def tensors(rng):
    shapes = [(3, 37), (), (0, 2), (700,)]
    return {f"w_{t}": samples(rng, t, shapes[i % 4]) for i, t in enumerate(ALL)}


@pytest.mark.portable
@pytest.mark.parametrize("kind", ["npy", "safetensors"])
def test_load_is_relative_to_the_source_file(opgraph, tensors, kind):
    folder = opgraph.folder / "model"
    folder.mkdir()
    save_file(tensors, folder / "w.safetensors")
    lines = []
    for name, x in tensors.items():
        np.save(folder / f"{name}.npy", x)
        arguments = f'"{name}.npy"' if kind == "npy" else f'"w.safetensors", "{name}"'
        lines.append(f"{name} = load({arguments})\n")
    source = folder / "model.og"
    source.write_text(f"graph g() -> ({', '.join(tensors)}) {{\n{''.join(lines)}}}")
    built = opgraph.build(source)
    for path in folder.iterdir():
        path.unlink()  # the library holds them
    [got] = built.run([Call("g")])
    assert {name: difference(got[name], x) for name, x in tensors.items()} == dict.fromkeys(tensors)


def test_a_dump_keeps_large_weights_as_loads(opgraph, rng):
    w, x = f32(rng.integers(-4, 5, (300, 400))), f32(rng.integers(-4, 5, (2, 400)))
    np.save(opgraph.folder / "w.npy", w)
    source = 'graph g(x: f32[N, 400]) -> (y) { y = x @ transpose(load("w.npy") * 2, [1, 0]) + 0 }'
    for stage in ("infer", "fold"):
        dump = opgraph.dump(source, "--after", stage)
        assert "load(" in dump and len(dump) < 2000
        assert not difference(opgraph.build(dump).open()["g"](x=x)["y"], x @ (w * 2).T + 0)


def test_run_reads_and_writes_both_formats(opgraph, tensors):
    parameters = ", ".join(f"{name}: {name[2:]}{list(x.shape)}" for name, x in tensors.items())
    body = "; ".join(f"copy_{name} = {name}" for name in tensors)
    outputs = {f"copy_{name}": x for name, x in tensors.items()}
    source = opgraph.file(f"graph g({parameters}) -> ({', '.join(outputs)}) {{ {body} }}")
    save_file(tensors, opgraph.folder / "in.safetensors")
    for name, x in tensors.items():
        np.save(opgraph.folder / f"{name}.npy", x)

    opgraph("run", source, "in.safetensors", "-o", "out")
    assert not any(
        difference(load_npy(opgraph.folder / f"out/{k}.npy"), x) for k, x in outputs.items()
    )

    opgraph("run", source, *(f"{name}={name}.npy" for name in tensors), "-o", "out.safetensors")
    written = deserialize((opgraph.folder / "out.safetensors").read_bytes())
    assert {name: (x["shape"], bytes(x["data"])) for name, x in written} == {
        name: (list(x.shape), x.tobytes()) for name, x in outputs.items()
    }


def loaded(opgraph, arguments):
    """What `load` gives for each of the named lists of arguments."""
    body = "".join(f"{name} = load({text})\n" for name, text in arguments.items())
    [got] = opgraph.evaluate(f"graph g() -> ({', '.join(arguments)}) {{\n{body}}}", [Call("g")])
    return got


def test_every_form_of_npy(opgraph, rng):
    want = {}
    for dtype, version, ends, order in itertools.product(ALL, (1, 2, 3), "<>", "CF"):
        name = f"w{len(want)}"
        want[name] = x = samples(rng, dtype, (2, 3, 1, 5))
        # NumPy stores bf16 as raw bytes, which have no order.
        stored = x.astype(x.dtype if dtype == "bf16" else x.dtype.newbyteorder(ends), order)
        with (opgraph.folder / f"{name}.npy").open("wb") as file:
            np.lib.format.write_array(file, stored, (version, 0))
    got = loaded(opgraph, {name: f'"{name}.npy"' for name in want})
    assert {name: difference(got[name], x) for name, x in want.items()} == dict.fromkeys(want)


class Pipe(io.BytesIO):
    """An archive that cannot be rewound has each member's sizes after its data."""

    def seek(self, *where):
        raise OSError


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
@pytest.mark.parametrize("form", ["plain", "zip64", "piped"])
def test_every_form_of_npz(opgraph, monkeypatch, tensors, save, form):
    if form == "zip64":  # as if sizes and offsets had passed 4 GB
        monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 100)
    file = Pipe() if form == "piped" else io.BytesIO()
    tensors["turned"] = np.asfortranarray(tensors["w_bool"])
    save(file, **tensors)
    assert (b"PK\6\6" in file.getvalue()) == (form == "zip64")
    (opgraph.folder / "w.npz").write_bytes(file.getvalue())
    got = loaded(opgraph, {name: f'"w.npz", "{name}"' for name in tensors})
    assert {name: difference(got[name], x) for name, x in tensors.items()} == dict.fromkeys(tensors)
