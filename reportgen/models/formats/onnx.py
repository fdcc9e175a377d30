"""ONNX graphs, run by onnxruntime."""

import math
import os
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from reportgen.core.errors import InputError, require
from reportgen.models.files import Reopened, external_files, onnx_library
from reportgen.models.inputs import cast, inputs_for
from reportgen.models.model import FLOAT32, NUMBER, Binding, Link, Model, Need, Opened, Traits
from reportgen.models.outputs import OwnLabels, Returns, assemble

_DTYPES = {"float": "float32", "double": "float64", "string": "object"}
_REAL = ("tensor(float)", "tensor(double)", "tensor(float16)")


def read(path: Path, folder: Path) -> Opened:
    onnx = onnx_library()
    proto = onnx.load_model_from_string(path.read_bytes())
    in_one_file = not external_files(proto)
    onnx.load_external_data_for_model(proto, str(path.parent))
    return replace(_open(proto), self_contained=in_one_file)


def wrap(session: Any) -> Opened:
    if session._model_path is not None:
        return read(Path(session._model_path), Path())
    return _open(onnx_library().load_model_from_string(session._model_bytes))


def _open(proto: Any) -> Opened:
    graph = proto.graph
    _refuse_other_scores(proto)
    classes = _class_labels(graph)
    _remove_zipmap(graph)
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
    predict = partial(_predict, session, inputs, _output(outputs))
    label_outputs = [entry.name for entry in outputs if entry.type not in _REAL]
    own_labels = None
    if label_outputs:
        predict_labels = partial(_predict, session, inputs, label_outputs[0])
        platt_scaled = any(_attribute(node, "prob_a") for node in graph.node)
        own_labels = OwnLabels(predict_labels, may_be_swapped=_gives_svm_scores(graph), platt_scaled=platt_scaled)
    returns: Returns = "unknown"
    if classes or label_outputs:
        returns = "probabilities or scores"
    elif proto.producer_name == "skl2onnx" or any(node.op_type.endswith("Regressor") for node in graph.node):
        returns = "values"
    levels = _encoder_levels(graph, [entry.name for entry in inputs]) if by_column else {}
    traits = Traits(link=_link_of(graph), precision=FLOAT32)

    def need(entry: _Input) -> Need:
        if levels.get(entry.name):
            return Need("level", levels[entry.name])
        return Need("text") if entry.dtype == "object" else NUMBER

    def adapt(binding: Binding) -> Model:
        if by_column:
            prepare = inputs_for(binding, list(map(need, inputs)), "frame")
        else:
            container = inputs[0].dtype if inputs[0].dtype in ("object", "float32") else "float64"
            prepare = inputs_for(binding, [need(inputs[0])] * len(binding.columns), container)
        return assemble(binding, "ONNX model", prepare, predict, returns, traits, classes, own_labels=own_labels)

    # The name of a lone input, such as X, says nothing about the data.
    names = tuple(entry.name for entry in inputs) if len(inputs) > 1 else None
    return Opened(adapt, names, len(names) if names else inputs[0].width, modules=frozenset({"onnxruntime"}))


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
        width = 1 if len(self.shape) == 1 else self.shape[-1]
        return width if isinstance(width, int) else None

    def tensor(self, values: Any) -> Any:
        if self.dtype == "object":
            cells = np.where(pd.isna(values), "", values)  # ONNX has no missing text; converters use ""
        else:
            cells = cast(np.asarray(values), self.dtype)
        return np.ascontiguousarray(cells.reshape(len(cells) if len(self.shape) == 1 else (len(cells), -1)))


def _predict(session: Reopened, inputs: tuple[_Input, ...], output: str, prepared: Any) -> Any:
    columns = [column.to_numpy() for _, column in prepared.items()] if hasattr(prepared, "items") else [prepared]
    feed = {entry.name: entry.tensor(values) for entry, values in zip(inputs, columns, strict=True)}
    run, batch, rows = partial(session.function.run, [output]), inputs[0].shape[0], len(prepared)
    if not isinstance(batch, int) or batch < 1:
        return run(feed)[0]
    # Exported with a fixed batch size. The last batch is filled up with copies of the last row.
    batches = np.minimum(np.arange(math.ceil(rows / batch) * batch), rows - 1).reshape(-1, batch)
    return np.concatenate([run({name: feed[name][taken] for name in feed})[0] for taken in batches])[:rows]


def _output(outputs: list[Any]) -> str:
    real = [str(entry.name) for entry in outputs if entry.type in _REAL]
    chosen = real if len(real) == 1 else [name for name in real if "prob" in name.lower()]
    if len(chosen) != 1:
        names = ", ".join(entry.name for entry in outputs)
        raise InputError(f"It is not clear which of its outputs ({names}) to explain. Wrap it in a callable.")
    return chosen[0]


# Reading the graph


def _refuse_other_scores(proto: Any) -> None:
    """Some graphs give a label and scores as a classifier does, and the scores are not those of classes."""
    graph = proto.graph
    has_scores = [output.name for output in graph.output] == ["label", "scores"]
    is_mixture = _class_labels(graph) is None and any(node.op_type == "ReduceLogSumExp" for node in graph.node)
    if proto.producer_name == "skl2onnx" and (has_scores or is_mixture):
        raise InputError("It predicts cluster or outlier labels. Write a callable that returns its score.")
    if _gives_svm_scores(graph) and len(_attribute(_last_step(graph), "vectors_per_class")) > 2:
        raise InputError("It scores pairs of classes. Export it with decision_function_shape='ovr'.")


def _class_labels(graph: Any) -> tuple[Any, ...] | None:
    """From the last node that has any, since inner classifiers work on codes."""
    for node in reversed(graph.node):
        if labels := _listed(node, "classlabels"):
            return labels
        if node.op_type == "ArrayFeatureExtractor" and "classes" in node.input[0]:
            return tuple(_constants(graph, node.input[0])) or None
    return None


def _remove_zipmap(graph: Any) -> None:
    """Have probabilities come as one tensor, not as a dict for each row, which is many times slower."""
    for node in graph.node:
        if node.op_type == "ZipMap":
            node.op_type, node.domain = "Identity", ""
            del node.attribute[:], graph.value_info[:]
            for output in graph.output:
                if output.type.HasField("sequence_type"):
                    output.type.tensor_type.elem_type = onnx_library().TensorProto.FLOAT


def _encoder_levels(graph: Any, inputs: list[str]) -> dict[str, tuple[Any, ...]]:
    """The levels of each one-column input that reaches an encoder unchanged."""
    holds = {name: [name] for name in inputs}
    levels = {}
    for node in graph.node:
        if not node.input or node.input[0] not in holds:
            continue
        columns = holds[node.input[0]]
        if node.op_type in ("Identity", "Reshape", "Cast"):
            holds[node.output[0]] = columns
        elif node.op_type == "Concat" and all(name in holds for name in node.input):
            holds[node.output[0]] = [column for name in node.input for column in holds[name]]
        elif node.op_type in ("Gather", "ArrayFeatureExtractor"):
            picked = _constants(graph, node.input[1])
            if picked and all(0 <= position < len(columns) for position in picked):
                holds[node.output[0]] = [columns[position] for position in picked]
        elif node.op_type == "OneHotEncoder" and len(columns) == 1:
            levels[columns[0]] = _listed(node, "cats_")
        elif node.op_type == "LabelEncoder" and len(columns) == 1 and len(keys := _listed(node, "keys_strings")) > 1:
            levels[columns[0]] = keys  # an encoder of one marker is an imputer
    return levels


def _gives_svm_scores(graph: Any) -> bool:
    """Whether it ends in a kernel SVM's own scores: one for each pair of classes, and of two in reverse order."""
    node = _last_step(graph)
    has_kernel = node.op_type == "SVMClassifier" and bool(_attribute(node, "vectors_per_class"))
    return has_kernel and not _attribute(node, "prob_a")  # the slopes of Platt scaling


def _link_of(graph: Any) -> Link | None:
    node = _last_step(graph)
    if node.op_type == "Exp":
        return "log"
    transform = _attribute(node, "post_transform") or b"NONE"
    if node.op_type == "Sigmoid" or transform == b"LOGISTIC":
        return "logit"
    return "identity" if node.op_type in ("LinearRegressor", "TreeEnsembleRegressor") and transform == b"NONE" else None


def _listed(node: Any, prefix: str) -> tuple[Any, ...]:
    for attribute in node.attribute:
        if attribute.name.startswith(prefix) and (attribute.strings or attribute.ints):
            return (*(text.decode() for text in attribute.strings), *attribute.ints)
    return ()


def _constants(graph: Any, name: str) -> list[Any]:
    tensors = [tensor for tensor in graph.initializer if tensor.name == name]
    return list(onnx_library().numpy_helper.to_array(tensors[0]).ravel().tolist()) if tensors else []


def _last_step(graph: Any) -> Any:
    """The last node that does more than reshape its input, or normalise what already adds up to 1."""
    reshaping = ("Cast", "Identity", "Normalizer", "Reshape", "ZipMap")
    computing = [node for node in graph.node if node.op_type not in reshaping]
    return computing[-1] if computing else onnx_library().NodeProto()


def _attribute(node: Any, name: str) -> Any:
    """Its value, or None."""
    value_of = onnx_library().helper.get_attribute_value
    return next((value_of(attribute) for attribute in node.attribute if attribute.name == name), None)
