"""Makes quantised models from f32 ones, with ONNX Runtime's own tools."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np


def example_inputs(model: Path, sizes: tuple[int, ...], seed: int = 0) -> dict[str, np.ndarray]:
    """Images for a batch size alone, and else tokens for a batch and a length."""
    import onnx

    rng = np.random.default_rng(seed)
    names = [port.name for port in onnx.load(model, load_external_data=False).graph.input]
    if len(sizes) == 1:
        return {names[0]: rng.standard_normal((*sizes, 3, 224, 224), np.float32)}
    ids = rng.integers(1000, 30000, sizes)
    rest = {"attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
    return {name: rest.get(name, ids) for name in names}


def dynamic(source: Path, path: Path) -> None:
    from onnxruntime.quantization import quantize_dynamic

    quantize_dynamic(source, path)


def static(sizes: tuple[int, ...], form: str, **options: Any) -> Callable[[Path, Path], None]:
    def make(source: Path, path: Path) -> None:
        from onnxruntime import quantization

        class Examples(quantization.CalibrationDataReader):
            feeds: Iterator[Any] = (example_inputs(source, sizes, seed) for seed in range(4))

            def get_next(self) -> Any:
                return next(self.feeds, None)

        quantization.quantize_static(
            source,
            path,
            Examples(),
            quant_format=quantization.QuantFormat[form],
            activation_type=quantization.QuantType.QUInt8,
            **options,
        )

    return make


def four_bits(accuracy_level: int | None) -> Callable[[Path, Path], None]:
    def make(source: Path, path: Path) -> None:
        import onnx
        from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

        quantiser = MatMulNBitsQuantizer(
            onnx.load(source), block_size=32, is_symmetric=True, accuracy_level=accuracy_level
        )
        quantiser.process()
        onnx.save(quantiser.model.model, path)

    return make


# Each model's f32 original, and what makes it from that.
RECIPES: dict[str, tuple[str, Callable[[Path, Path], None]]] = {
    "minilm_dynamic": ("minilm", dynamic),
    "minilm_4bit": ("minilm", four_bits(None)),
    "minilm_4bit_int8": ("minilm", four_bits(4)),
    "distilbert_qdq": ("distilbert", static((1, 32), "QDQ", op_types_to_quantize=["MatMul"])),
    "resnet50_qdq": ("resnet50", static((1,), "QDQ", per_channel=True)),
    "mobilenetv2_qdq": ("mobilenetv2", static((1,), "QDQ", per_channel=True)),
    "resnet18_qoperator": ("resnet18", static((1,), "QOperator")),
}
