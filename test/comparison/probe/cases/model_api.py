import json

import numpy as np

from ..clients import text
from ..records import attempt
from ..registry import PROTOCOLS, by_name, case


def ask(client, question, inputs=None, **options):
    result = client.result("witness", {"QUESTION": text(question), **(inputs or {})}, **options)
    return json.loads(result.as_numpy("ANSWER")[0])


REQUESTS = {
    "bare": {},
    "id": {"request_id": "request \u00e9"},
    "one_output": {"outputs": ["ANSWER"]},
    "parameters": {"parameters": {"text": "\u00e9", "count": -(2**62) - 1, "flag": True}},
    "float_parameter": {"parameters": {"temperature": 0.7, "whole": 1.0}},
    "priority": {"priority": 3},
    "sequence_start": {"sequence_id": 2**40, "sequence_start": True},
    "sequence_end": {"sequence_id": "by name", "sequence_end": True},
    "whole_sequence": {"sequence_id": 5, "sequence_start": True, "sequence_end": True},
}


@case(["http", "grpc", "stream"], each=REQUESTS)
def request(client, options):
    return ask(client, "request", **options)


@case(PROTOCOLS)
def timeout(client):
    return ask(client, "timeout", timeout=30_000_000)


@case(PROTOCOLS)
def inputs(client):
    given = {"NUMBERS": np.int32([[1, 2]]), "WORDS": text("a", b"\xff\x00"), "FLAT": np.int64([1, 2, 3, 4])}
    return ask(client, "inputs", given)


@case(["grpc"])
def dlpack(client):
    return ask(client, "dlpack", {"NUMBERS": np.int32([[1, 2], [3, 4]])})


QUESTIONS = by_name(
    "arguments", "model_config", "files", "lookups", "conversions", "constants", "errors", "misuse", "logger"
)


@case(["grpc"], each=QUESTIONS)
def sees(client, question):
    return ask(client, question)


WAYS = by_name(
    "undeclared_output",
    "no_outputs",
    "strided",
    "from_dlpack",
    "objects_as_text",
    "fixed_width_text",
    "through_sender",
)


@case(["http", "grpc", "stream"], each=WAYS)
def answers(client, way):
    return client.infer("quirky", {"WAY": text(way)})


@case(PROTOCOLS)
def omits_requested_output(client):
    return client.infer("quirky", {"WAY": text("from_dlpack")}, ["PAIR", "GRID"])


@case(["http"])
def response_parameters(client):
    return attempt(
        "incompatible constructor arguments", client.infer, "quirky", {"WAY": text("with_parameters")}
    )
