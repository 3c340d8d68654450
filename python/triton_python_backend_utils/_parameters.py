from __future__ import annotations

import json
import math
from collections.abc import Mapping
from typing import Union

from ._errors import TritonModelException, type_name

# A dict, or the JSON text that `parameters()` gives, so that a request's parameters can be passed on.
Parameters = Union[Mapping[str, Union[bool, int, float, str]], str]


def encode_parameters(parameters: Parameters) -> str:
    """The text of a flat JSON object, or the empty string for no parameters."""
    values = json.loads(parameters or "{}") if isinstance(parameters, str) else parameters
    if not isinstance(values, Mapping):
        raise TritonModelException(f"parameters must be a dict, got {type_name(values)}")
    for name, value in values.items():
        if not isinstance(name, str):
            raise TritonModelException(f"the names of parameters must be strings, got {type_name(name)}")
        if not isinstance(value, (int, float, str)):
            raise TritonModelException(
                f"parameter '{name}' must be a bool, an int, a float or a str, got {type_name(value)}"
            )
        if isinstance(value, float) and not math.isfinite(value):
            raise TritonModelException(f"parameter '{name}' must be a finite number, got {value}")
        if isinstance(value, int) and not -(2**63) <= value < 2**64:
            raise TritonModelException(f"parameter '{name}' does not fit in 64 bits")
    return json.dumps(dict(values), separators=(",", ":")) if values else ""
