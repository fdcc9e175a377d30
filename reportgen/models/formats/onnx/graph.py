"""Reads what an ONNX graph says of its classes and levels, which onnxruntime does not tell."""

from typing import Any

from reportgen.errors import require


def library() -> Any:
    return require("onnx", "onnx", "An ONNX model")


def external_files(proto: Any) -> set[str]:
    """The files beside it that hold its weights."""
    helper = library().external_data_helper
    tensors = filter(helper.uses_external_data, helper._get_all_tensors(proto))
    return {entry.value for tensor in tensors for entry in tensor.external_data if entry.key == "location"}


def _listed(node: Any, prefix: str) -> tuple[Any, ...]:
    for attribute in node.attribute:
        if attribute.name.startswith(prefix) and (attribute.strings or attribute.ints):
            return (*(text.decode() for text in attribute.strings), *attribute.ints)
    return ()


def _constants(graph: Any, name: str) -> list[Any]:
    tensors = [tensor for tensor in graph.initializer if tensor.name == name]
    return list(library().numpy_helper.to_array(tensors[0]).ravel().tolist()) if tensors else []


def class_labels(graph: Any) -> tuple[Any, ...] | None:
    """From the last node that has any, since inner classifiers work on codes."""
    for node in reversed(graph.node):
        if labels := _listed(node, "classlabels"):
            return labels
        if node.op_type == "ArrayFeatureExtractor" and "classes" in node.input[0]:
            return tuple(_constants(graph, node.input[0])) or None
    return None


def remove_zipmap(graph: Any) -> None:
    """Have probabilities come as one tensor, not as a dict for each row, which is many times slower."""
    for node in graph.node:
        if node.op_type == "ZipMap":
            node.op_type, node.domain = "Identity", ""
            del node.attribute[:], graph.value_info[:]
            for output in graph.output:
                if output.type.HasField("sequence_type"):
                    output.type.tensor_type.elem_type = library().TensorProto.FLOAT


def encoder_levels(graph: Any, inputs: list[str]) -> dict[str, tuple[Any, ...]]:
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
        elif node.op_type == "LabelEncoder" and len(columns) == 1:
            keys = _listed(node, "keys_strings")
            if len(keys) > 1:  # an imputer is written as an encoder of its one marker
                levels[columns[0]] = keys
    return levels
