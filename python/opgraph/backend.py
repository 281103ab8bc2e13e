"""ONNX's backend interface: `opgraph.backend.prepare(model).run(inputs)`."""

from __future__ import annotations

import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx.backend.base import Backend, BackendRep, namedtupledict

from . import CompileError, Graph, load
from ._build import LIBRARY, assignments, build

TARGETS = {"CPU": "native", "CUDA": "cuda"}


class OpgraphRep(BackendRep):
    """A model that needs an input at compile time is compiled once for each value of it."""

    def __init__(self, model: onnx.ModelProto, target: str, threads: int) -> None:
        self._scratch = tempfile.TemporaryDirectory(prefix="opgraph-")
        self._path = Path(self._scratch.name) / "model.onnx"
        self._path.write_bytes(model.SerializeToString())
        self._target, self._threads = target, threads
        weights = {tensor.name for tensor in model.graph.initializer}
        self._names = [value.name for value in model.graph.input if value.name not in weights]
        self._all_names = [value.name for value in model.graph.input]
        self._overriding: dict[frozenset[str], OpgraphRep] = {}
        self._output_names = [value.name for value in model.graph.output]
        self._outputs = namedtupledict("Outputs", self._output_names)
        self._fixed: list[str] = []
        self._variants: dict[object, Graph] = {}
        self._general: Graph | None = None
        try:
            self._general = self._compile({})
        except CompileError as error:
            if "--set" not in str(error):
                raise

    def _compile(self, offers: Mapping[str, Any]) -> Graph:
        folder = Path(tempfile.mkdtemp(dir=self._scratch.name))
        options = ["--target", self._target, *assignments("--offer", offers, folder)]
        build(folder, self._path, options)
        return load(folder / LIBRARY, threads=self._threads)

    def _specialise(self, values: Mapping[str, Any]) -> Graph:
        arrays = {name: np.asarray(values[name]) for name in self._names if name in values}

        def key() -> object:
            shapes = tuple((name, array.shape) for name, array in arrays.items())
            return shapes, tuple((name, arrays[name].tobytes()) for name in self._fixed)

        if key() not in self._variants:
            graph = self._compile(arrays)
            taken = arrays.keys() - {port.name for port in graph.inputs}
            self._fixed = sorted(taken.union(self._fixed))
            self._variants[key()] = graph
        return self._variants[key()]

    def _without_defaults(self, names: frozenset[str]) -> OpgraphRep:
        """An input's initializer is compiled in, so overriding it takes another library."""
        if names not in self._overriding:
            model = onnx.load(self._path, load_external_data=False)
            for position, tensor in reversed(list(enumerate(model.graph.initializer))):
                if tensor.name in names:
                    del model.graph.initializer[position]
            self._overriding[names] = OpgraphRep(model, self._target, self._threads)
        return self._overriding[names]

    def run(self, inputs: Any, **options: Any) -> tuple[Any, ...]:
        """Takes the inputs as a list in the model's order, as a dict, or alone.

        A list has either the inputs that have no initializer, or all of them.
        """
        if not isinstance(inputs, Mapping):
            listed = inputs if isinstance(inputs, (list, tuple)) else [inputs]
            names = self._all_names if len(listed) == len(self._all_names) else self._names
            if len(listed) != len(names):
                raise TypeError(f"the model has {len(self._names)} inputs, not {len(listed)}")
            inputs = dict(zip(names, listed))
        if overridden := frozenset(self._all_names).difference(self._names).intersection(inputs):
            return self._without_defaults(overridden).run(inputs)
        graph = self._general or self._specialise(inputs)
        given = {p.name: inputs[p.name] for p in graph.inputs if p.name in inputs}
        # An output that is also an input counts as updated in place.
        given |= {p.name: np.array(given[p.name]) for p in graph.outputs if p.name in given}
        results = graph(**given)
        ports = [port.name for port in graph.outputs]
        by_name = dict(zip(ports, results if len(ports) > 1 else [results]))
        return self._outputs(*(by_name[name] for name in self._output_names))


class OpgraphBackend(Backend):
    @classmethod
    def supports_device(cls, device: str) -> bool:
        if device.partition(":")[0] == "CUDA":
            return Path("/dev/nvidiactl").exists()
        return device == "CPU"

    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **options: Any) -> OpgraphRep:
        """`threads` is the one option."""
        return OpgraphRep(model, TARGETS[device.partition(":")[0]], options.get("threads", 0))

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Any = None,
        **options: Any,
    ) -> tuple[Any, ...]:
        helper = onnx.helper
        arrays = dict(zip(filter(None, node.input), map(np.asarray, inputs)))
        typed = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in arrays.items()
        ]
        results = [helper.make_empty_tensor_value_info(name) for name in node.output if name]
        opset = helper.make_opsetid(
            "", options.get("opset_version", onnx.defs.onnx_opset_version())
        )
        model = helper.make_model(
            helper.make_graph([node], "node", typed, results), opset_imports=[opset]
        )
        return cls.prepare(model, device, **options).run(arrays)


is_compatible = OpgraphBackend.is_compatible
prepare = OpgraphBackend.prepare
run_model = OpgraphBackend.run_model
run_node = OpgraphBackend.run_node
supports_device = OpgraphBackend.supports_device
