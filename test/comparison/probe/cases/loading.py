"""Explicit loading. Only the models whose names begin with `spare` are not loaded at the start."""

import json

import numpy as np

from ..records import attempt
from ..registry import PROTOCOLS, case
from ..server import Server, wait_until
from .calls import order

NEGATE = """
import triton_python_backend_utils as pb_utils

class TritonPythonModel:
    def execute(self, requests):
        negated = [-request.inputs()[0].as_numpy() for request in requests]
        return [pb_utils.InferenceResponse([pb_utils.Tensor("Y", y)]) for y in negated]
"""


def config(factor):
    port = {"data_type": "TYPE_INT32", "dims": [1]}
    return json.dumps(
        {
            "backend": "python",
            "input": [{"name": "X", **port}],
            "output": [{"name": "Y", **port}],
            "parameters": {"factor": {"string_value": factor}},
        }
    )


def index(client):
    listed = client.ask("get_model_repository_index")
    return listed if isinstance(listed, list) else listed["models"]


def entries(client, model):
    return [entry for entry in index(client) if entry["name"] == model]


def run(client, model="spare", **options):
    return client.infer(model, {"X": np.int32([7])}, **options)


def wait_until_unloaded(client):
    wait_until(lambda: all(entry["state"] == "UNAVAILABLE" for entry in entries(client, "spare")))


@case(PROTOCOLS)
def index_at_the_start(client):
    return sorted(index(client), key=lambda entry: entry["name"])


@case()
def index_of_ready_models(server):
    return sorted(
        entry["name"] for entry in server.fetch("/v2/repository/index", {"ready": True}).record()["body"]
    )


@case(["http"])
def reloads(client):
    client.stock.load_model("spare")
    seen = {"loaded": run(client)}
    client.stock.load_model("spare", config=config("5"))
    seen["overridden"] = run(client)
    client.stock.load_model("spare")
    seen["loaded_again"] = run(client)
    seen["failed_reload"] = attempt("ValueError", client.stock.load_model, "spare", config=config("many"))
    return {**seen, "after_failed_reload": run(client)}


@case(PROTOCOLS)
def load_and_unload(client):
    client.stock.load_model("spare")
    seen = {"loaded": [entries(client, "spare"), run(client)]}
    client.stock.unload_model("spare")
    wait_until_unloaded(client)
    seen["unloaded"] = [
        entries(client, "spare"),
        client.stock.is_server_ready(),
        attempt("Request for unknown model: 'spare' has no available versions", run, client),
        attempt("'spare' version 1 is not at ready state", run, client, model_version="1"),
    ]
    return seen


@case(PROTOCOLS)
def uploaded_files(client):
    name = f"uploaded_by_{type(client).__name__}"
    client.stock.load_model(name, config=config("1"), files={"file:3/model.py": NEGATE.encode()})
    seen = [run(client, name), entries(client, name)]
    client.stock.unload_model(name)
    return seen


# A load that fails cannot be compared: asked for by a model, it crashes Triton.
@case()
def from_a_model(server):
    client = server.client("grpc")
    seen = [order(server, "readiness", name="spare"), order(server, "load", name="spare", config=config("3"))]
    seen += [order(server, "readiness", name="spare", version=version) for version in ("", "1", "2")]
    seen += [run(client), order(server, "unload", name="spare")]
    wait_until_unloaded(client)
    return [*seen, order(server, "readiness", name="spare")]


@case()
def files_from_a_model(server):
    order(server, "load", name="made", config=config("1"), files={"1/model.py": NEGATE})
    return run(server.client("grpc"), "made")


@case(PROTOCOLS)
def unload_absent(client):
    return client.stock.unload_model("absent")


@case(PROTOCOLS)
def outside_explicit_mode(client):
    fixed = type(client)(Server(client.server.name, **client.server.fixed)).stock
    fragment = "explicit model load / unload is not allowed"
    return [attempt(fragment, fixed.load_model, "spare"), attempt(fragment, fixed.unload_model, "spare")]


UNLOADABLE = {
    "absent": "failed to load 'absent', failed to poll from model repository",
    "spare_misconfigured": "failed to load 'spare_misconfigured', failed to poll from model repository",
}


@case(PROTOCOLS, each={row[0]: row for row in UNLOADABLE.items()})
def refused(client, row):
    return [attempt(row[1], client.stock.load_model, row[0]), client.stock.is_server_ready()]


@case(["http"])
def initialize_raises(client):
    fragment = "load failed for model 'spare_broken': version 1 is at UNAVAILABLE state: Internal: "
    seen = {"load": attempt(fragment, client.stock.load_model, "spare_broken")}
    [entry] = entries(client, "spare_broken")
    reason = entry.pop("reason")
    assert reason.startswith("Internal: ") and "RuntimeError: no weights" in reason, reason
    seen.update(entry=entry, ready=client.stock.is_server_ready())
    client.stock.load_model("spare_broken", config=config("1"), files={"file:1/model.py": NEGATE.encode()})
    return {**seen, "ready_once_mended": client.stock.is_server_ready()}


# The server is unready from here on.
@case(PROTOCOLS)
def without_versions(client):
    refusal = attempt(
        "at least one version must be available", client.stock.load_model, "spare_without_versions"
    )
    return [refusal, client.stock.is_server_ready()]
