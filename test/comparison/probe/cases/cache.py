"""The local response cache. Each case has values of its own, so that it starts with a miss."""

import itertools

import numpy as np

from ..records import attempt
from ..registry import case
from ..repository import X, Y, ensemble, link, python_model
from ..server import wait_until
from ..traffic import Journal, Sent, counts_after
from .ensemble_streams import DECOUPLED
from .ensembles import OPTIONAL_W, TRIPLE, Z

ENABLED = "response_cache { enable: true }"
CACHED = python_model(
    "cached",
    f"{ENABLED} max_batch_size: 4 version_policy {{ all {{}} }}",
    ports=X + OPTIONAL_W + Y + Z,
    versions=(1, 2),
)
UNUSED_VALUES = itertools.count(100)


def fresh():
    return np.int32([[next(UNUSED_VALUES), 1]])


def twice(client, model, first, second, fragment="?"):
    """Each request is the options of `infer`. Gives both answers, and the models that ran."""
    name, journal = model.serve(client.server), Journal(client.server)
    answers = [attempt(fragment, client.infer, name, **request) for request in (first, second)]
    for answer in answers:
        answer.pop("parameters", None)
    return {"answers": answers, "ran": journal.models()}


# First, while the cache is empty.
@case()
def metrics_of_the_whole_cache(server):
    model, x = CACHED.serve(server), fresh()
    for rows in (x, -x, x):
        Sent(server, model, rows).answer()

    def totals():
        return {name: n for name, n in server.samples("nv_cache_num_").items() if " " not in name}

    # Triton refreshes these one by one, and only now and then.
    least = {"lookups": 3, "hits": 1, "misses": 2, "entries": 2}
    wait_until(lambda: all(totals()[f"nv_cache_num_{name}"] >= n for name, n in least.items()))
    return totals()


# On a gRPC stream, Triton can fail the request that misses.
@case(("http", "json", "grpc"))
def hit(client):
    request = {"inputs": {"X": fresh()}, "outputs": ["Y", "Z"]}
    return twice(client, CACHED, {**request, "request_id": "miss"}, {**request, "request_id": "hit"})


def executions(server, first, second):
    return len(twice(server.client("http"), CACHED, first, second)["ran"])


#: From an unused X, the two requests.
PAIRS = {
    "other_values": lambda x: ({"inputs": {"X": x}}, {"inputs": {"X": -x}}),
    "inputs_in_another_order": lambda x: ({"inputs": {"X": x, "W": -x}}, {"inputs": {"W": -x, "X": x}}),
    "one_more_input": lambda x: ({"inputs": {"X": x}}, {"inputs": {"X": x, "W": x}}),
    "other_version": lambda x: ({"inputs": {"X": x}}, {"inputs": {"X": x}, "model_version": "1"}),
    "latest_by_number": lambda x: ({"inputs": {"X": x}}, {"inputs": {"X": x}, "model_version": "2"}),
    "other_priority": lambda x: ({"inputs": {"X": x}}, {"inputs": {"X": x}, "priority": 1}),
    "other_shape": lambda x: ({"inputs": {"X": x}}, {"inputs": {"X": x.T.copy()}}),
    "other_parameters": lambda x: ({"inputs": {"X": x}}, {"inputs": {"X": x}, "parameters": {"seed": 1}}),
}


@case(each=PAIRS)
def executions_of_a_pair(server, make):
    return executions(server, *make(fresh()))


@case(["http"], each={"more": (["Y"], ["Y", "Z"]), "fewer": (["Y", "Z"], ["Y"])})
def other_outputs(client, wanted):
    inputs = {"X": fresh()}
    seen = twice(client, CACHED, *({"inputs": inputs, "outputs": outputs} for outputs in wanted))
    return sorted(seen["answers"][1]["outputs"])


@case(["http"])
def classes_from_a_hit(client):
    inputs = {"X": fresh()}
    return twice(client, CACHED, {"inputs": inputs}, {"inputs": inputs, "outputs": {"Y": 1, "Z": 1}})


@case(["http"])
def errors_are_not_kept(client):
    request = {"inputs": {"X": fresh()}, "parameters": {"fail": "cached"}}
    seen = twice(client, CACHED, request, request, "told to fail")
    return [answer.get("outputs", answer) for answer in seen["answers"]]


@case(["http"], each={"not_enabled": TRIPLE, "ensemble": ensemble("cached_whole", [link(TRIPLE)], ENABLED)})
def model(client, model):
    request = {"inputs": {"X": fresh()[0]}}
    return twice(client, model, request, request)


@case(["http"])
def step_of_an_ensemble(client):
    request = {"inputs": {"X": fresh()}}
    return twice(client, ensemble("cached_step", [link(CACHED)], "max_batch_size: 4"), request, request)


@case()
def too_large_to_keep(server):
    model, journal = CACHED.serve(server), Journal(server)
    for _ in range(2):
        server.client("http").result(model, {"X": np.zeros((1, 150_000), np.int32)})
    return journal.models()


@case()
def hit_while_the_model_is_busy(server):
    model, x = CACHED.serve(server), fresh()
    Sent(server, model, x).answer()
    with Journal(server).busy(model, fresh()):
        return Sent(server, model, x).answer()


@case()
def counted(server):
    model = python_model("counting", f"{ENABLED} max_batch_size: 4").serve(server)
    for rows in ([[1], [2]], [[1], [2]], [[3]], [[1], [2]], [[3]]):
        Sent(server, model, rows).answer()
    return counts_after(server, model, 5, 2, cache_miss=2, nv_cache_num_misses_per_model=2)


@case()
def metric_series(server):
    CACHED.serve(server)
    whole = [name for name in server.samples("nv_cache") if " " not in name]
    return [sorted(whole), sorted(server.samples("nv_cache", model="cached", version=1))]


@case()
def after_a_reload(server):
    old, new = (python_model("changing", ENABLED, factor=factor) for factor in (2, 3))
    answers = [Sent(server, old.serve(server), [1]).answer()]
    new.rewrite_config(server)
    new.load(server)
    return [*answers, Sent(server, new.name, [1]).answer()]


REFUSED = {
    "sequences": python_model("cached_sequences", f"{ENABLED} sequence_batching {{}}"),
    "decoupled": python_model("cached_streams", f"{ENABLED} {DECOUPLED}"),
}


@case(each=REFUSED)
def refused(server, model):
    return model.try_to_load(server)
