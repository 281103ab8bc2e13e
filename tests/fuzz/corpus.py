"""Writes the binary files of tests/fuzz/corpus. The .og files there are written by hand."""

import io
import zipfile
from pathlib import Path
from unittest import mock

import ml_dtypes
import numpy as np
import onnx
from onnx import helper, numpy_helper
from safetensors.numpy import save as safetensors

CORPUS = Path(__file__).parent / "corpus"
MATRIX = np.arange(6, dtype="f4").reshape(2, 3)


def npy(array, version=None):
    file = io.BytesIO()
    np.lib.format.write_array(file, array, version)
    return file.getvalue()


def npz(method, zip64=False, **arrays):
    file = io.BytesIO()
    limit = mock.patch.object(zipfile, "ZIP64_LIMIT", 0 if zip64 else zipfile.ZIP64_LIMIT)
    with limit, zipfile.ZipFile(file, "w") as archive:
        for name, array in arrays.items():
            entry = zipfile.ZipInfo(f"{name}.npy")
            entry.compress_type = method
            with archive.open(entry, "w", force_zip64=True) as member:
                member.write(npy(array))
    return file.getvalue()


def model(text, opset=21):
    head = f'<ir_version: 10, opset_import: ["" : {opset}, "local" : 1]>'
    return onnx.parser.parse_model(f"{head}\n{text}")


def with_stored_weights():
    made = model("g (float[N, 3] v0) => (float v3) { v3 = Sum(v0, v1, v2) }")
    w = made.graph.initializer.add(name="v1", dims=[3], data_type=1, data_location=1)
    for key, value in {"location": "w.npy", "offset": "128", "length": "12"}.items():
        w.external_data.add(key=key, value=value)
    values = numpy_helper.from_array(np.float32([7]), "v2")
    indices = numpy_helper.from_array(np.int64([1]))
    made.graph.sparse_initializer.append(helper.make_sparse_tensor(values, indices, [3]))
    return made


NPY = {
    "good_matrix.npy": npy(MATRIX),
    "good_fortran_big_endian.npy": npy(np.asfortranarray(MATRIX.astype(">i2")), (2, 0)),
    "good_scalar.npy": npy(np.array(True), (3, 0)),
    "good_zip64.npz": npz(zipfile.ZIP_STORED, zip64=True, a=MATRIX[0]),
    "good_deflated.npz": npz(zipfile.ZIP_DEFLATED, a=np.zeros(0, "u1"), b=np.ones(40, "f2")),
    "bad_cut.npy": npy(MATRIX)[:-1],
    "bad_complex.npy": npy(np.complex64([1j])),
}

SAFETENSORS = {
    "good_two.safetensors": safetensors(
        {"w": MATRIX.astype(ml_dtypes.bfloat16), "é": np.array(-1, "i8")}, {"format": "pt"}
    ),
    "good_empty.safetensors": safetensors({"none": np.zeros((0, 2), bool)}),
    "bad_cut.safetensors": safetensors({"w": MATRIX})[:-1],
}

ONNX = {
    "good_layer": model("""
        g (float[N, 2, H, 4] v0) => (float v6)
            <float[1, 2, 1, 2] v1 = {1, 2, 3, 4}, int64[2] v2 = {0, -1}> {
            v3 = Conv<pads = [0, 1, 0, 0], strides = [2, 1]>(v0, v1)
            v4 = Reshape(v3, v2)
            v5 = Relu(v4)
            v6 = ReduceMax<keepdims = 0>(v5)
        }"""),
    "good_control": model("""
        g (float[N] v0) => (float v2, float v7) <int64 v1 = {2}> {
            v2, v7 = Loop(v1, "", v0) <body = b (int64 v3, bool v4, float[N] v5)
                                             => (bool v4, float[N] v6, float[N] v5) {
                first = Cast<to = 9>(v3)
                v6 = If(first) <then_branch = t () => (float[N] t) { t = Add(v5, v0) },
                                else_branch = e () => (float[N] e) { e = local.F<a = 0.5>(v5) }>
            }>
        }
        <domain: "local", opset_import: ["" : 21]>
        F <a: float = 2.0> (v0) => (v1) { v1 = LeakyRelu<alpha: float = @a>(v0) }"""),
    "good_stored_weights": with_stored_weights(),
    "bad_cycle": model("g () => (float v0) { v0 = Neg(v0) }"),
}

if __name__ == "__main__":
    models = {f"{name}.onnx": made.SerializeToString() for name, made in ONNX.items()}
    for reader, files in {"npy": NPY, "safetensors": SAFETENSORS, "onnx": models}.items():
        for name, contents in files.items():
            (CORPUS / reader / name).write_bytes(contents)
