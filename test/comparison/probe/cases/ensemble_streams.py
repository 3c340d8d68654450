"""Ensembles with a decoupled step."""

import numpy as np

from ..records import attempt, failure, status_of
from ..registry import PROTOCOLS, case
from ..repository import Step, X, Y, ensemble, link, python_model
from .ensembles import DOUBLE, TRIPLE, Z

DECOUPLED = "model_transaction_policy { decoupled: true }"
COUNTER = python_model("counter", DECOUPLED, program="counter")

ALONE = ensemble("stream_alone", [link(COUNTER)])
BEFORE = ensemble("stream_before", [link(COUNTER, "X", "n"), link(TRIPLE, "n")])
AFTER = ensemble("stream_after", [link(DOUBLE, "X", "n"), link(COUNTER, "n")])
TWICE = ensemble("stream_twice", [link(COUNTER, "X", "n"), link(COUNTER, "n")])
NESTED = ensemble("stream_nested", [link(BEFORE, "X", "n"), link(DOUBLE, "n")])
REJOINED = ensemble(
    "stream_rejoined",
    [link(COUNTER, "X", "n"), link(TRIPLE, "n", "m"), Step(DOUBLE, {"X": "n", "W": "m"}, {"Y": "Y"})],
)
MIXED = ensemble("stream_mixed", [link(COUNTER, "X", "n"), Step(DOUBLE, {"X": "n", "W": "X"}, {"Y": "Y"})])
BESIDE = ensemble("stream_beside", [link(COUNTER), link(TRIPLE, "X", "Z")], ports=X + Y + Z)
PARALLEL = ensemble("stream_parallel", [link(COUNTER), link(COUNTER, "X", "Z")], ports=X + Y + Z)


def responses(client, model, limit):
    """Each as its outputs, which is empty text for one that only ends the stream."""
    name = model.serve(client.server)
    with client.stream() as received:
        client.send(name, {"X": np.int32([limit])}, enable_empty_final_response=True)
    return [summary(client, received.get()) for _ in range(received.qsize())]


def summary(client, outcome):
    if isinstance(outcome, Exception):
        return failure(status_of(outcome), outcome.message(), "', told to fail")
    record = client.record(outcome)
    return " ".join(f"{name}={output['values']}" for name, output in sorted(record["outputs"].items()))


def contents(client, model, limit):
    """Whether the final flag rides on the last response or follows it depends on timing."""
    return [response for response in responses(client, model, limit) if response]


STREAMS = {
    "alone": (ALONE, 3),
    "before_a_step": (BEFORE, 3),
    "after_a_step": (AFTER, 2),
    "twice": (TWICE, 3),
    "nested": (NESTED, 2),
    "rejoined": (REJOINED, 3),
    "fails": (ALONE, -1),
}


@case(["stream"], each=STREAMS)
def stream(client, row):
    return contents(client, *row)


@case(["stream"])
def no_responses(client):
    return responses(client, BEFORE, 0)


@case(["stream"], each={"into_a_step": MIXED, "as_an_output": BESIDE})
def plain_tensor_and_stream(client, model):
    loaded = model.try_to_load(client.server, "different decoupled")
    return contents(client, model, 2) if loaded == "loaded" else loaded


@case(["stream"])
def two_streams(client):
    loaded = PARALLEL.try_to_load(client.server, "different decoupled")
    return sorted(contents(client, PARALLEL, 2)) if loaded == "loaded" else loaded


@case(PROTOCOLS)
def unary_call(client):
    fragment = "doesn't support models with decoupled transaction policy"
    return attempt(fragment, client.infer, BEFORE.serve(client.server), {"X": np.int32([1])})


@case(["http"])
def transaction_policy(client):
    return client.ask("get_model_config", BEFORE.serve(client.server)).get("model_transaction_policy", {})
