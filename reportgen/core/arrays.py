"""Names for the array types in signatures."""

import base64
import io
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import PlainSerializer, PlainValidator

Floats = NDArray[np.float64]
Ints = NDArray[np.intp]
Bools = NDArray[np.bool_]


def _pack(array: NDArray[Any]) -> str:
    if array.dtype.kind == "i" and array.size and array.min() >= 0:
        array = array.astype(np.min_scalar_type(array.max()))
    file = io.BytesIO()
    np.save(file, array)
    return base64.b64encode(file.getvalue()).decode()


def _unpack(value: Any) -> Any:
    return np.load(io.BytesIO(base64.b64decode(value)), allow_pickle=False) if isinstance(value, str) else value


# An array as a field of a task's outcome, which must pass through JSON.
Packed = Annotated[NDArray[Any], PlainValidator(_unpack), PlainSerializer(_pack)]
