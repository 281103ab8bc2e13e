"""Files that other programs read, or that are moved."""

import json
import subprocess

import numpy as np


def test_written_safetensors_are_aligned(opgraph):
    body = "a = ones(3, u8); b = ones(1, f16); c = ones(1); d = ones(1, f64)"
    source = f"graph g() -> (a, b, c, d) {{ {body} }}"
    opgraph("run", opgraph.file(source), "-o", "out.safetensors")
    data = (opgraph.folder / "out.safetensors").read_bytes()
    start = 8 + int.from_bytes(data[:8], "little")
    header = json.loads(data[8:start])
    for name, dtype in zip("abcd", ["u1", "f2", "f4", "f8"], strict=True):
        begin, end = (start + offset for offset in header[name]["data_offsets"])
        assert begin % int(dtype[1]) == 0 and (np.frombuffer(data[begin:end], dtype) == 1).all()


def test_safetensors_metadata_may_hold_a_nul(opgraph):
    entry = {"dtype": "U8", "shape": [1], "data_offsets": [0, 1]}
    header = json.dumps({"__metadata__": {"a\0": "b\0"}, "\\u0000": entry}).encode()
    (opgraph.folder / "w.safetensors").write_bytes(
        len(header).to_bytes(8, "little") + header + b"*"
    )
    source = 'graph g() -> (y) { y = load("w.safetensors", "\\\\u0000") }'
    assert "[42]" in opgraph("run", opgraph.file(source)).stdout


def test_a_dump_moves_with_its_weights(opgraph):
    project = opgraph.folder / "project"
    for folder in ("source", "weights", "dumps/old"):
        (project / folder).mkdir(parents=True)
    np.save(project / "weights/w.npy", np.arange(1000))
    source = project / "source/g.og"
    source.write_text('graph g() -> (y) { y = sum(load("../weights/w.npy")) }')
    words = ["dump", source, "--after", "infer"]
    opgraph(*words, "-o", "project/dumps/old/named.og")
    (project / "source/piped.og").write_text(opgraph(*words).stdout)
    with open(project / "redirected.og", "w") as file:
        subprocess.run([opgraph.binary, *words], stdout=file, check=True)

    project.rename(opgraph.folder / "moved")
    for name in ("dumps/old/named.og", "source/piped.og", "redirected.og"):
        assert "499500" in opgraph("run", f"moved/{name}").stdout
