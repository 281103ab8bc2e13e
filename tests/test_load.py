"""Weights from .npy and safetensors files, and those files as inputs and outputs of `run`."""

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
