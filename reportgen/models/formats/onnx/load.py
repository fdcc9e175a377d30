"""ONNX models, run by onnxruntime: one tensor of all the columns, or an input for each."""

import math
import os
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from reportgen.errors import InputError, require
from reportgen.models.formats.onnx import conventions
from reportgen.models.formats.onnx import graph as onnx_graph
from reportgen.models.inputs.converters import cast, inputs_for
from reportgen.models.model import FLOAT32, Model
from reportgen.models.opened import NUMBER, Binding, Need, Opened
from reportgen.models.outputs.assemble import Returns, assemble
from reportgen.models.outputs.own_labels import OwnLabels
from reportgen.models.user_code import Reopened

_DTYPES = {"float": "float32", "double": "float64", "string": "object"}
_REAL = ("tensor(float)", "tensor(double)", "tensor(float16)")


def read(path: Path, folder: Path) -> Opened:
    onnx = onnx_graph.library()
    proto = onnx.load_model_from_string(path.read_bytes())
    in_one_file = not onnx_graph.external_files(proto)
    onnx.load_external_data_for_model(proto, str(path.parent))
    return replace(_open(proto), self_contained=in_one_file)


def wrap(session: Any) -> Opened:
    if session._model_path is not None:
        return read(Path(session._model_path), Path())
    return _open(onnx_graph.library().load_model_from_string(session._model_bytes))


def _session(content: bytes) -> Any:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read when the library starts
    runtime = require("onnxruntime", "onnxruntime", "An ONNX model")
    runtime.disable_telemetry_events()
    options = runtime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 4  # its errors reach us as exceptions
    return runtime.InferenceSession(content, options, providers=["CPUExecutionProvider"])


@dataclass(frozen=True)
class _Input:
    name: str
    dtype: str
    shape: tuple[Any, ...]

    @property
    def width(self) -> int | None:
        if len(self.shape) == 1:
            return 1
        return self.shape[-1] if isinstance(self.shape[-1], int) else None

    def tensor(self, values: Any) -> Any:
        if self.dtype == "object":
            cells = np.where(pd.isna(values), "", values)  # ONNX has no missing text; converters use ""
        else:
            cells = cast(np.asarray(values), self.dtype)
        shape = (len(cells),) if len(self.shape) == 1 else (len(cells), -1)
        return np.ascontiguousarray(cells.reshape(shape))


@dataclass(frozen=True)
class _Predict:
    session: Reopened
    inputs: tuple[_Input, ...]
    output: str

    def __call__(self, prepared: Any) -> Any:
        columns = [column.to_numpy() for _, column in prepared.items()] if hasattr(prepared, "items") else [prepared]
        feed = {entry.name: entry.tensor(values) for entry, values in zip(self.inputs, columns, strict=True)}
        batch, rows = self.inputs[0].shape[0], len(prepared)
        if not isinstance(batch, int) or batch < 1:
            return self._run(feed)
        # Exported with a fixed batch size. The last batch is filled up with copies of the last row.
        batches = np.minimum(np.arange(math.ceil(rows / batch) * batch), rows - 1).reshape(-1, batch)
        return np.concatenate([self._run({name: feed[name][taken] for name in feed}) for taken in batches])[:rows]

    def _run(self, feed: dict[str, Any]) -> Any:
        return self.session.function.run([self.output], feed)[0]


def _open(proto: Any) -> Opened:
    graph = proto.graph
    conventions.refuse_other_scores(proto)
    classes = onnx_graph.class_labels(graph)
    onnx_graph.remove_zipmap(graph)
    if not any(entry.domain in ("", "ai.onnx") for entry in proto.opset_import):
        proto.opset_import.add(domain="", version=13)  # for the Identity that replaces a ZipMap
    session = Reopened(partial(_session, proto.SerializeToString()), None)
    inputs = tuple(
        _Input(entry.name, _DTYPES.get(entry.type[7:-1], entry.type[7:-1]), tuple(entry.shape or (None, None)))
        for entry in session.function.get_inputs()
    )
    by_column = all(entry.width == 1 for entry in inputs)
    if any(len(entry.shape) > 2 for entry in inputs) or (len(inputs) > 1 and not by_column):
        raise InputError("It takes neither one table nor one input for each column. Wrap it in a callable.")
    outputs = session.function.get_outputs()
    predict = _Predict(session, inputs, _output(outputs))
    label_outputs = [entry.name for entry in outputs if entry.type not in _REAL]
    own_labels = None
    if label_outputs:
        own_labels = OwnLabels(
            replace(predict, output=label_outputs[0]),
            may_be_swapped=conventions.gives_svm_scores(graph),
            platt_scaled=conventions.is_platt_scaled(graph),
        )
    returns: Returns = "unknown"
    if classes or label_outputs:
        returns = "probabilities or scores"
    elif proto.producer_name == "skl2onnx" or any(node.op_type.endswith("Regressor") for node in graph.node):
        returns = "values"
    levels = onnx_graph.encoder_levels(graph, [entry.name for entry in inputs]) if by_column else {}

    def need(entry: _Input) -> Need:
        if levels.get(entry.name):
            return Need("level", levels[entry.name])
        return Need("text") if entry.dtype == "object" else NUMBER

    link = conventions.link(graph)

    def adapt(binding: Binding) -> Model:
        if by_column:
            prepare = inputs_for(binding, list(map(need, inputs)), "frame")
        else:
            container = inputs[0].dtype if inputs[0].dtype in ("object", "float32") else "float64"
            prepare = inputs_for(binding, [need(inputs[0])] * len(binding.columns), container)
        return assemble(
            binding,
            "ONNX model",
            prepare,
            predict,
            returns,
            classes,
            own_labels=own_labels,
            precision=FLOAT32,
            link=link,
        )

    # The name of a lone input, such as X, says nothing about the data.
    names = tuple(entry.name for entry in inputs) if len(inputs) > 1 else None
    return Opened(adapt, names, len(names) if names else inputs[0].width, modules=frozenset({"onnxruntime"}))


def _output(outputs: list[Any]) -> str:
    real = [str(entry.name) for entry in outputs if entry.type in _REAL]
    chosen = real if len(real) == 1 else [name for name in real if "prob" in name.lower()]
    if len(chosen) != 1:
        names = ", ".join(entry.name for entry in outputs)
        raise InputError(f"It is not clear which of its outputs ({names}) to explain. Wrap it in a callable.")
    return chosen[0]
