"""OpenVINO as a contestant on whole models."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from ..harness.records import Case, Options, Unsupported


def model(case: Case, inputs: list[np.ndarray], options: Options) -> Callable[[], Any]:
    """Specialised to the inputs' shapes, and held to f32, which it would otherwise do in bf16."""
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    import openvino

    core = openvino.Core()
    try:
        graph = core.read_model(case.details["model"])
    except RuntimeError as error:
        if "No conversion rule" not in str(error):
            raise
        raise Unsupported(str(error).strip().splitlines()[-1]) from error
    graph.reshape({port: list(x.shape) for port, x in zip(graph.inputs, inputs)})
    settings = {
        "INFERENCE_PRECISION_HINT": "f32",
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": options.threads,
        "ENABLE_HYPER_THREADING": True,
    }
    request = core.compile_model(graph, "CPU", settings).create_infer_request()
    return lambda: request.infer(inputs, share_inputs=True, share_outputs=True)[0]
