"""Names for the array types in signatures."""

import base64
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import PlainSerializer, PlainValidator

Floats = NDArray[np.float64]
Ints = NDArray[np.intp]
Bools = NDArray[np.bool_]


def _pack(array: NDArray[Any]) -> tuple[str, tuple[int, ...], str]:
    if array.dtype.kind == "i" and array.size and array.min() >= 0:
        array = array.astype(np.min_scalar_type(array.max()))
    return array.dtype.str, array.shape, base64.b64encode(array.tobytes()).decode()


def _unpack(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return value
    dtype, shape, content = value
    return np.frombuffer(bytearray(base64.b64decode(content)), dtype).reshape(shape)


# An array as a field of a task's outcome, which must pass through JSON.
Packed = Annotated[NDArray[Any], PlainValidator(_unpack), PlainSerializer(_pack)]
