"""Usage: seeds.py READER FOLDER

Writes FOLDER/seeds, the inputs that a fuzzing run starts from besides tests/fuzz/corpus, and
FOLDER/dictionary. Seeds are small, and name their values v0, v1, ..., so that a part of one still
makes sense in another.
"""

import re
import sys
import zipfile
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
from corpus import npy, npz, safetensors

ROOT = Path(__file__).resolve().parents[2]
sys.path += [str(ROOT / "tests"), str(ROOT / "tests/frontend/onnx")]
import random_models  # noqa: E402
from harness.generator import generate  # noqa: E402
from harness.long_programs import generate_long  # noqa: E402
from node_suite import as_array, generated_tests  # noqa: E402

LARGEST_SEED = 3000
DTYPES = [*"?bhiqBHIQefd", ml_dtypes.bfloat16]
SHAPES = [(), (5,), (0, 3), (3, 17), (2, 1, 4), (1,) * 16]
ARRAYS = [
    np.arange(np.prod(shape)).astype(dtype).reshape(shape) for dtype in DTYPES for shape in SHAPES
]
ARGUMENTS = {"shape": "[N, 4]", "dtype": "f32", "axis": "1", "indices": "i", "*terms": "x, x"}


def read(*patterns):
    return [path.read_text() for pattern in patterns for path in sorted(ROOT.glob(pattern))]


def og():
    pages = "".join(read("README.md", "docs/*.md"))
    sources = read("examples/*/*.og", "tests/lit/**/*.og", "bench/graphs/*.og")
    sources += re.findall(r"^```og\n(.*?)^```", pages, re.M | re.S)
    sources += re.findall(r"^graph [^\n]*\{\n.*?^\}\n", "".join(sources), re.M | re.S)
    sources += [generate(seed, most_steps=3).source("g") for seed in range(500)]
    sources += [generate_long(seed).source("g") for seed in range(200)]
    seeds = [re.sub(r"^#.*\n", "", source, flags=re.M).encode() for source in sources]
    seeds += [sources[-1].encode("utf-16"), sources[-1].encode("utf-32-be")]

    signatures = re.findall(r"^\| `(\w+\(.*?\))`", pages, re.M)
    words = re.findall(r"\w+[(=]", " ".join(signatures))
    words += (
        "fn graph import placement return on true false None inf nan pi ... -> ** // :: .T".split()
    )
    words += "bool i8 i16 i32 i64 u8 u16 u32 u64 f16 bf16 f32 f64 .shape .dtype .ndim .size".split()
    # One call of each op, as a start: not all of them are right.
    for signature in signatures:
        name, parameters = signature[:-1].split("(", 1)
        arguments = (p if "=" in p else ARGUMENTS.get(p, "x") for p in parameters.split(", "))
        body = f"  v0 = {name}({', '.join(arguments)})"
        seeds.append(f"graph g(x: f32[N, 4], i: i64[2]) -> (v0) {{\n{body}\n}}\n".encode())
    return seeds, words


def npy_files():
    seeds = [npy(x.T if i % 2 else x, (1 + i % 3, 0)) for i, x in enumerate(ARRAYS)]
    seeds += [npy(x.byteswap().view(x.dtype.newbyteorder())) for x in ARRAYS[3:-6:6]]
    for method in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        seeds += [npz(method, i % 2, a=ARRAYS[i], b=ARRAYS[-i]) for i in range(0, 70, 7)]
    words = ["'descr': ", "'fortran_order': ", "'shape': ", "True", "False", "L,", ".npy"]
    words += [np.dtype(dtype).str for dtype in DTYPES]
    return seeds, [*words, "PK\1\2", "PK\3\4", "PK\5\6", "PK\6\6", "PK\6\7"]


def safetensors_files():
    seeds = [safetensors({"a": x}) for x in ARRAYS]
    seeds += [safetensors({"a": ARRAYS[i], "b": ARRAYS[-i]}, {"k": "v"}) for i in range(0, 70, 7)]
    words = ['"dtype":', '"shape":', '"data_offsets":', '"__metadata__":', "\\u0000", "null"]
    return seeds, words + "BOOL I8 I16 I32 I64 U8 U16 U32 U64 F16 BF16 F32 F64 F8_E5M2".split()


def rename_values(graph, names):
    def renamed(name):
        return name and names.setdefault(name, f"v{len(names)}")

    graph.name = ""
    del graph.value_info[:]
    for port in (*graph.input, *graph.initializer):
        port.name = renamed(port.name)
    for node in graph.node:
        node.input[:] = map(renamed, node.input)
        node.output[:] = map(renamed, node.output)
        for attribute in node.attribute:
            if attribute.HasField("g"):
                rename_values(attribute.g, names)
    for port in graph.output:
        port.name = renamed(port.name)
        port.ClearField("type")


def node_test(test, variant):
    """Small inputs after the first become constants, and the first may get run-time extents."""
    model, given = test.model, test.data_sets[0][0]
    for index, port in reversed(list(enumerate(model.graph.input))):
        shape = port.type.tensor_type.shape
        if not port.type.HasField("tensor_type"):
            return b""
        value = np.asarray(as_array(given[index]))
        if (index or variant == 2) and value.nbytes < 80:
            model.graph.initializer.append(onnx.numpy_helper.from_array(value, port.name))
            del model.graph.input[index]
        elif variant == 1:
            for extent in shape.dim:
                extent.dim_param = f"n{extent.dim_value}"
    rename_values(model.graph, {})
    model.ClearField("producer_name")
    return model.SerializeToString()


def onnx_files():
    plain = [test for test in generated_tests() if "expanded" not in test.name]
    seeds = [node_test(test, index % 3) for index, test in enumerate(plain)]
    seeds += [random_models.generate(seed)[0].SerializeToString() for seed in range(100)]
    schemas = [schema for schema in onnx.defs.get_all_schemas() if not schema.domain]
    words = [word for schema in schemas for word in (schema.name, *schema.attributes)]
    return seeds, words + re.findall(r'"(\w+)"', "".join(read("frontend/prelude/onnx/*.og")))


if __name__ == "__main__":
    makers = {"og": og, "npy": npy_files, "safetensors": safetensors_files, "onnx": onnx_files}
    seeds, words = makers[sys.argv[1]]()
    folder = Path(sys.argv[2])
    (folder / "seeds").mkdir(parents=True, exist_ok=True)
    for index, seed in enumerate(seeds):
        if 0 < len(seed) <= LARGEST_SEED:
            (folder / "seeds" / str(index)).write_bytes(seed)
    escaped = ("".join(f"\\x{byte:02x}" for byte in word.encode()) for word in sorted(set(words)))
    (folder / "dictionary").write_text("".join(f'"{word}"\n' for word in escaped))
