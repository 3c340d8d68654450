"""What JSON tensor text means, by Python's json, exact fractions, NumPy and ml_dtypes.

Usage: json_oracle.py COMMAND, with a JSON list of cases on standard input. Bytes travel as hex.
"""

import json
import math
import sys
from decimal import Decimal
from fractions import Fraction

import ml_dtypes
import numpy as np

FLOATS = {"FP16": np.float16, "BF16": ml_dtypes.bfloat16, "FP32": np.float32, "FP64": np.float64}
FORMATS = {name: ml_dtypes.finfo(dtype) for name, dtype in FLOATS.items()}
LARGEST = {name: float(info.max) for name, info in FORMATS.items()}


def nearest(number, datatype):
    """The float nearest to a Decimal or a double, ties to even, in one exact step. Infinity if too large."""
    double = float(number)
    if datatype == "FP64" or double == 0 or not math.isfinite(double):
        return double
    info = FORMATS[datatype]
    power = max(math.frexp(double)[1] - 1, info.minexp) - info.nmant
    numerator, denominator = number.as_integer_ratio()
    steps = Fraction(abs(numerator) << max(-power, 0), denominator << max(power, 0))
    magnitude = math.ldexp(round(steps), power) if power < 200 else math.inf
    return math.copysign(magnitude if magnitude <= LARGEST[datatype] else math.inf, double)


def flatten(value):
    return [leaf for item in value for leaf in flatten(item)] if isinstance(value, list) else [value]


def element_bytes(value, datatype):
    if datatype in FLOATS:
        if not isinstance(value, (Decimal, float)):
            raise ValueError("not a number")
        result = nearest(value, datatype)
        if isinstance(value, Decimal) and math.isinf(result):
            raise ValueError("out of range")
        return np.array(result, FLOATS[datatype]).tobytes()
    if type(value) is not {"BYTES": str, "BOOL": bool}.get(datatype, int):
        raise ValueError("wrong type")
    if datatype == "BYTES":
        return len(value.encode()).to_bytes(4, "little") + value.encode()
    return np.array(value, datatype.lower()).tobytes()


def read(case):
    """The bytes of the elements in a JSON text, or None if one does not fit the datatype."""
    datatype = case["datatype"]
    data = json.loads(case["text"], parse_float=Decimal, parse_int=Decimal if datatype in FLOATS else int)
    try:
        return b"".join(element_bytes(value, datatype) for value in flatten(data)).hex()
    except (ValueError, OverflowError):
        return None


def float_fault(text, value, datatype):
    if not math.isfinite(value) or value == 0:
        return None if text == json.dumps(value) else "wrong spelling"
    if "." not in text and "e" not in text:
        return "looks like an integer"
    number = Decimal(text)
    if nearest(number, datatype) != value:
        return "does not read back"
    if nearest(float(text), datatype) != value:
        return "does not read back through a double"
    digits = len(number.normalize().as_tuple().digits)
    if digits > 1:
        exact = Decimal(value)
        unit = Decimal(1).scaleb(exact.adjusted() - digits + 2)
        for shorter in (exact.quantize(unit, "ROUND_FLOOR"), exact.quantize(unit, "ROUND_CEILING")):
            if nearest(shorter, datatype) == value == nearest(float(shorter), datatype):
                return f"{shorter} is shorter"
    return None


def check_floats(case):
    """What is wrong with the texts that were written for some floats."""
    datatype = case["datatype"]
    with np.errstate(invalid="ignore"):
        values = np.frombuffer(bytes.fromhex(case["hex"]), FLOATS[datatype]).astype(np.float64).tolist()
    texts = case["text"].split(",")
    if len(texts) != len(values):
        return [f"{len(texts)} texts for {len(values)} values"]
    faults = ((text, float_fault(text, value, datatype)) for text, value in zip(texts, values))
    return [f"{datatype} {text}: {fault}" for text, fault in faults if fault][:10]


def is_json(document):
    try:
        json.loads(bytes.fromhex(document).decode("utf-8-sig"))
    except ValueError:
        return False
    return True


def widen(datatype):
    """Every value of a 16-bit format, as doubles."""
    with np.errstate(invalid="ignore"):
        return np.arange(65536, dtype=np.uint16).view(FLOATS[datatype]).astype(np.float64).tobytes().hex()


def narrow(case):
    """The bits of the 16-bit float nearest to each double."""
    values = [nearest(x, case["datatype"]) for x in np.frombuffer(bytes.fromhex(case["hex"])).tolist()]
    return np.array(values, FLOATS[case["datatype"]]).view(np.uint16).tolist()


if __name__ == "__main__":
    command = {f.__name__: f for f in (read, check_floats, is_json, widen, narrow)}[sys.argv[1]]
    json.dump([command(case) for case in json.load(sys.stdin.buffer)], sys.stdout)
