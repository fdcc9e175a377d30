"""What an ONNX graph's operators say about the meaning of its scores."""

from typing import Any

from reportgen.errors import InputError
from reportgen.models.formats.onnx.graph import class_labels
from reportgen.models.model import Link

_RESHAPING = ("Cast", "Identity", "Reshape", "ZipMap")


def refuse_other_scores(proto: Any) -> None:
    """Some graphs give a label and scores as a classifier does, and the scores are not those of classes."""
    graph = proto.graph
    has_scores = [output.name for output in graph.output] == ["label", "scores"]
    is_mixture = class_labels(graph) is None and any(node.op_type == "ReduceLogSumExp" for node in graph.node)
    if proto.producer_name == "skl2onnx" and (has_scores or is_mixture):
        raise InputError("It predicts cluster or outlier labels. Write a callable that returns its score.")
    if gives_svm_scores(graph) and len(_attribute(_last_step(graph), "vectors_per_class").ints) > 2:
        raise InputError("It scores pairs of classes. Export it with decision_function_shape='ovr'.")


def gives_svm_scores(graph: Any) -> bool:
    """Whether it ends in a kernel SVM's own scores: one for each pair of classes, and of two in reverse order."""
    node = _last_step(graph)
    if node is None or node.op_type != "SVMClassifier":
        return False
    return _attribute(node, "vectors_per_class") is not None and not _has_platt_scaling(node)


def is_platt_scaled(graph: Any) -> bool:
    return any(_has_platt_scaling(node) for node in graph.node)


def link(graph: Any) -> Link | None:
    node = _last_step(graph)
    if node is None:
        return None
    if node.op_type == "Exp":
        return "log"
    transform = _attribute(node, "post_transform")
    if node.op_type == "Sigmoid" or (transform is not None and transform.s == b"LOGISTIC"):
        return "logit"
    untransformed = transform is None or transform.s == b"NONE"
    return "identity" if node.op_type in ("LinearRegressor", "TreeEnsembleRegressor") and untransformed else None


def _last_step(graph: Any) -> Any:
    """The last node that does more than reshape its input, or normalise what already adds up to 1."""
    computing = [node for node in graph.node if node.op_type not in (*_RESHAPING, "Normalizer")]
    return computing[-1] if computing else None


def _has_platt_scaling(node: Any) -> bool:
    slopes = _attribute(node, "prob_a")
    return slopes is not None and len(slopes.floats) > 0


def _attribute(node: Any, name: str) -> Any:
    return next((attribute for attribute in node.attribute if attribute.name == name), None)
