"""Calls from one model to another."""

import json

from ..clients import text
from ..records import failure
from ..registry import case
from .decoupled import SCRIPTS, known_failure

ADD = {"model": "add_sub", "inputs": {"A": [[1, 2, 3]], "B": [[4, 5, 6]]}, "outputs": ["SUM"]}


def order(server, action, fragment=None, **arguments):
    """Has the model `caller` do something, and gives the result."""
    inputs = {"ORDER": text(json.dumps({"action": action, **arguments}))}
    result = json.loads(server.client("grpc").result("caller", inputs).as_numpy("RESULT")[0])
    return (
        [record(item, fragment) for item in result] if isinstance(result, list) else record(result, fragment)
    )


def record(result, fragment):
    if not isinstance(result, dict) or "error" not in result:
        return result
    status, message = result["status"], result["error"]
    return known_failure(status, message) if fragment is None else failure(status, message, fragment)


def quirk(way):
    return {"model": "quirky", "inputs": {"WAY": way}, "outputs": ["PAIR"]}


def script(steps):
    return {"model": "streamer", "inputs": {"SCRIPT": steps}, "outputs": ["N"]}


CALLS = {
    "one_output": (None, ADD),
    "all_outputs": (None, {**ADD, "outputs": []}),
    "named_version": (None, {**ADD, "model_version": 1}),
    "missing_model": ("Model 'absent' is not ready.", {**ADD, "model": "absent"}),
    "missing_version": ("Model 'add_sub' is not ready.", {**ADD, "model_version": 9}),
    "invalid_request": ("expected 2 inputs but got 1 inputs", {**ADD, "inputs": {"A": [[1, 2, 3]]}}),
    "callee_error": ("refused with UNAVAILABLE", quirk("error UNAVAILABLE")),
    "callee_exception": ("ValueError: bad value", quirk("value_error")),
    "decoupled_callee": ("decoupled", script("1.")),
}


@case(each=CALLS)
def blocking(server, row):
    return order(server, "call", row[0], **row[1])


@case(each={name: CALLS[name] for name in ("one_output", "callee_error")})
def awaited(server, row):
    return order(server, "call_async", row[0], **row[1])


@case()
def gathered(server):
    return order(server, "gather", requests=[ADD, quirk("from_dlpack"), {**ADD, "outputs": ["DIFFERENCE"]}])


@case()
def what_the_callee_sees(server):
    options = {
        "request_id": "inner",
        "correlation_id": 12,
        "flags": 3,
        "parameters": {"n": 1, "s": "x", "b": True},
    }
    result = order(
        server, "call", model="witness", inputs={"QUESTION": "request"}, outputs=["ANSWER"], **options
    )
    return json.loads(result["ANSWER"][0])


# Errors cannot be compared: Triton drops one, or hands it to a later stream, and hangs if it is the last.
@case(each={name: SCRIPTS[name] for name in ("none", "one_with_flag", "many", "from_thread")})
def streamed(server, steps):
    return order(server, "stream", **script(steps))


@case()
def streamed_and_awaited(server):
    return order(server, "stream_async", **script(SCRIPTS["many"]))


@case()
def streamed_from_plain_model(server):
    return order(server, "stream", **ADD)


@case()
def streamed_from_missing_model(server):
    return order(server, "stream", "Model 'absent' is not ready.", **{**ADD, "model": "absent"})
