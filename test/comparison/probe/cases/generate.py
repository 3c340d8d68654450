import gzip
import json

from ..registry import by_name, case
from .decoupled import SCRIPTS, known_failure

ROUTES = by_name("generate", "generate_stream")
ADDENDS = {"A": [1, 2, 3, 4, 5, 6], "B": [0.5, 0.5, 0.5, 1, 1, 1]}


def read_events(reply):
    *events, rest = reply.body.decode().split("\n\n")
    assert rest == "" and all(event.startswith("data: ") for event in events), reply.body
    contents = [json.loads(event.removeprefix("data: ")) for event in events]
    return [known_failure(None, content["error"]) if "error" in content else content for content in contents]


def generate(server, model, body, fragment="", route="generate"):
    reply = server.fetch(f"/v2/models/{model}/{route}", body)
    if reply.content_type == "text/event-stream; charset=utf-8":
        return {"status": reply.status, "events": read_events(reply)}
    assert reply.content_type == "application/json", reply
    return reply.record(fragment)


@case(each=ROUTES)
def batch(server, route):
    return generate(server, "add_sub/versions/1", {"id": "g1", **ADDENDS}, route=route)


VALUES = {
    "scalars": {"IN_BOOL": True, "IN_INT8": -5, "IN_FP64": 0.1, "IN_BYTES": 'line\n\ndata: "\u00e9\u2028'},
    "arrays": {"IN_BOOL": [True, False], "IN_UINT16": [1, 2, 3], "IN_BYTES": ["a", ""]},
    "one_element_array": {"IN_INT32": [7], "IN_BYTES": [["nested"]]},
    "empty_array": {"IN_INT32": []},
    "extremes": {
        "IN_INT64": [-(2**63), 2**63 - 1],
        "IN_UINT64": 2**64 - 1,
        "IN_FP64": [float("nan"), float("-inf")],
    },
    "input_among_parameters": {"parameters": {"IN_INT32": [1, 2]}},
}


@case(each=VALUES)
def values(server, body):
    # As text, which keeps NaN and 64-bit integers.
    return {key: repr(value) for key, value in generate(server, "echo", body)["body"].items()}


def witness(server, question, body):
    return json.loads(generate(server, "witness", {"QUESTION": question, **body})["body"]["ANSWER"])


@case()
def shapes(server):
    return witness(server, "inputs", {"NUMBERS": [1, 2, 3, 4, 5, 6], "WORDS": "one", "FLAT": [1, 2, 3, 4]})


PARAMETERS = {
    "both_levels": {
        "id": "g2",
        "stream": False,
        "parameters": {"max_tokens": 9, "stop": "end", "top_p": 0.9},
    },
    "repeated": {"stream": False, "parameters": {"stream": True}},
    "reserved_names": {"sequence_id": 7, "sequence_start": True, "timeout": "soon", "priority": 1},
}


@case(each=PARAMETERS)
def parameters(server, body):
    return witness(server, "request", body)


BAD_BODIES = {
    "missing_input": ("expected 2 inputs but got 1 inputs for model 'add_sub'", {"A": [1, 2, 3]}),
    "uneven_count": ("tensor with proper shape", {**ADDENDS, "A": [1, 2]}),
    "repeated_input": ("input 'A' already exists in request", {**ADDENDS, "parameters": {"A": ADDENDS["A"]}}),
    "array_parameter": ("parameter 'stop' has invalid type", {**ADDENDS, "stop": ["a"]}),
    "parameters_not_object": ("'parameters'", {**ADDENDS, "parameters": 1}),
    "malformed": ("failed to parse the request JSON buffer", b'{"A": }'),
    "numeric_id": ("attempt to access JSON non-string as string", {**ADDENDS, "id": 1}),
}


@case(each=BAD_BODIES)
def refused(server, row):
    plain, streamed = (generate(server, "add_sub", row[1], row[0], route) for route in ROUTES)
    assert plain == streamed, (plain, streamed)
    return plain


@case(each=ROUTES)
def unknown_model(server, route):
    return generate(server, "absent", ADDENDS, "Request for unknown model: 'absent' is not found", route)


@case()
def compressed(server):
    body = gzip.compress(json.dumps(ADDENDS).encode())
    return server.fetch("/v2/models/add_sub/generate", body, {"Content-Encoding": "gzip"}).status


@case(each=by_name("INVALID_ARG", "INTERNAL"))
def model_error(server, code):
    return generate(server, "quirky", {"WAY": f"error {code}"}, f"refused with {code}")


@case()
def not_utf8(server):
    reply = server.fetch("/v2/models/quirky/generate", {"WAY": "not_utf8"})
    return {"status": reply.status, "has_invalid_bytes": b"\xff" in reply.body}


@case(each={name: SCRIPTS[name] for name in ("none", "one_with_flag", "one_then_flag", "many")})
def single_from_decoupled(server, script):
    return generate(
        server, "streamer", {"SCRIPT": script}, "generate expects model to produce exactly 1 response"
    )


@case(each={**SCRIPTS, "error_first": "error.", "outage_first": "outage."})
def stream(server, script):
    return generate(server, "streamer", {"SCRIPT": script}, route="generate_stream")
