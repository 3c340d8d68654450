import ml_dtypes
import numpy as np

from ..clients import text
from ..records import attempt
from ..registry import ALL_WAYS, PROTOCOLS, case

INTEGERS = ["UINT8", "UINT16", "UINT32", "UINT64", "INT8", "INT16", "INT32", "INT64"]


def integers(dtype):
    return np.array([[np.iinfo(dtype).min, 0], [1, np.iinfo(dtype).max]], dtype)


def floats(dtype):
    limits = ml_dtypes.finfo(dtype)
    return np.array([[0.1, -0.0, limits.max, limits.tiny], [np.nan, np.inf, -np.inf, 1 / 3]], dtype)


SAMPLES = {
    "BOOL": np.array([[True, False]]),
    **{name: integers(name.lower()) for name in INTEGERS},
    "FP32": floats(np.float32),
    "FP64": floats(np.float64),
    "BYTES": text("", "plain", 'qu"o\\te\n', "\u00e9\U0001f600").reshape(2, 2),
}
BINARY_SAMPLES = {
    "FP16": floats(np.float16),
    "BF16": floats(ml_dtypes.bfloat16),
    "BYTES": text(b"\x00\xff", b"ends in zeros\x00\x00").reshape(1, 2),
}

ADDENDS = {"A": np.float32([[1, 5, 3], [9, 2, 4]]), "B": np.float32([[0.5, 0.25, 0], [1, 1, 7]])}


def echo(client, datatype, array):
    return client.infer("echo", {f"IN_{datatype}": array}, [f"OUT_{datatype}"])


@case(ALL_WAYS, each={row[0]: row for row in SAMPLES.items()})
def datatype(client, row):
    return echo(client, *row)


@case(PROTOCOLS, each={row[0]: row for row in BINARY_SAMPLES.items()})
def binary_only(client, row):
    return echo(client, *row)


@case(ALL_WAYS, each={name: name for name in ["INT32", "BYTES"]})
def empty(client, name):
    return echo(client, name, SAMPLES[name][:0])


@case(PROTOCOLS)
def large(client):
    array = np.random.default_rng(1).random((1000, 1000), np.float32)
    return np.array_equal(client.result("echo", {"IN_FP32": array}).as_numpy("OUT_FP32"), array)


@case(ALL_WAYS)
def some_optional_inputs(client):
    return client.infer("echo", {"IN_INT8": SAMPLES["INT8"], "IN_BOOL": SAMPLES["BOOL"]})


@case(ALL_WAYS, each={"all": [], "one": ["DIFFERENCE"], "reversed": ["DIFFERENCE", "SUM"]})
def requested_outputs(client, outputs):
    return client.infer("add_sub", ADDENDS, outputs, request_id="request \u00e9")


@case(ALL_WAYS)
def named_version(client):
    return client.infer("add_sub", ADDENDS, model_version="1")


@case(PROTOCOLS, each={"labelled": {"SUM": 2}, "unlabelled": {"DIFFERENCE": 1}, "more_than_all": {"SUM": 9}})
def classification(client, outputs):
    return client.infer("add_sub", ADDENDS, outputs)


@case(PROTOCOLS)
def classification_without_batching(client):
    return client.infer("echo", {"IN_INT32": np.int32([[3, -9], [7, 5]])}, {"OUT_INT32": 3})


@case(PROTOCOLS)
def classification_of_booleans(client):
    fragment = "class result not available for output due to unsupported type 'BOOL'"
    return attempt(fragment, client.infer, "echo", {"IN_BOOL": SAMPLES["BOOL"]}, {"OUT_BOOL": 1})


@case(["http"], each={"gzip": "gzip", "deflate": "deflate"})
def compression(client, name):
    options = {"request_compression_algorithm": name, "response_compression_algorithm": name}
    return client.infer("add_sub", ADDENDS, **options)
