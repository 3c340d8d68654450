"""Requests whose progress a case controls, and what `programs/recorder.py` saw of them."""

import json
import select
import time
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from .records import failure
from .server import wait_until


def pause():
    """Gives a server the time to do what it should not. A slow machine can only hide that fault."""
    time.sleep(0.25)


class Sent:
    """An HTTP request whose answer has not been read. `inputs` is X, or a dict of inputs."""

    def __init__(self, server, model, inputs, request_id="", **parameters):
        named = inputs if isinstance(inputs, dict) else {"X": inputs}
        tensors = [
            {"name": name, "datatype": "INT32", "shape": np.shape(rows), "data": np.ravel(rows).tolist()}
            for name, rows in named.items()
        ]
        body = {"id": request_id, "inputs": tensors, "parameters": parameters}
        self.connection = server.open(f"/v2/models/{model}/infer", body)

    def is_answered(self):
        return bool(select.select([self.connection.sock], [], [], 0)[0])

    def answer(self, fragment="?"):
        """The value of Y, or the failure."""
        wait_until(self.is_answered)
        response = self.connection.getresponse()
        content = json.loads(response.read())
        self.connection.close()
        if "error" in content:
            return failure(response.status, content["error"], fragment)
        [y] = [output for output in content["outputs"] if output["name"] == "Y"]
        return np.reshape(y["data"], y["shape"]).tolist()


def pending(server, model):
    return sum(server.samples("nv_inference_pending_request_count", model=model).values())


def enqueue(server, model, *arguments, queue=None, **parameters):
    """Sends a request that cannot start yet, and waits until it is queued or answered.

    For an ensemble, `queue` is the model of the step where it will wait.
    """
    queue = queue or model
    before = pending(server, queue)
    sent = Sent(server, model, *arguments, **parameters)
    wait_until(lambda: pending(server, queue) > before or sent.is_answered())
    # Triton counts a request just before it queues it, on the thread that also answers this.
    assert server.is_live()
    return sent


class Journal:
    """What the models have written since this was made."""

    def __init__(self, server):
        self.server = server
        self.file = Path(server.folder, "journal", "entries")
        self.file.touch()
        self.start = self.file.stat().st_size

    def entries(self, event, model=None):
        *lines, _unfinished = self.file.read_bytes()[self.start :].split(b"\n")
        entries = map(json.loads, lines)
        return [entry for entry in entries if entry["event"] == event and model in (None, entry["model"])]

    def batches(self, key="id", model=None):
        return [[request[key] for request in run["requests"]] for run in self.entries("execute", model)]

    def order(self, key="id", model=None):
        return [value for batch in self.batches(key, model) for value in batch]

    def models(self):
        return [run["model"] for run in self.entries("execute")]

    def wait_for(self, model, request_id):
        wait_until(lambda: request_id in self.order(model=model))

    @contextmanager
    def holding(self, model, request_id):
        """The model stops at that request until the block ends."""
        marker = self.file.with_name(f"{model}.{request_id}")
        marker.touch()
        try:
            yield
        finally:
            marker.unlink()

    @contextmanager
    def busy(self, model, inputs, **parameters):
        """Keeps an instance busy with the request `first`, which must succeed once the block has ended."""
        with self.holding(model, "first"):
            first = Sent(self.server, model, inputs, "first", **parameters)
            self.wait_for(model, "first")
            yield first
        answer = first.answer()
        assert isinstance(answer, list), answer


COUNTERS = (
    "nv_inference_request_success",
    "nv_inference_request_failure",
    "nv_inference_count",
    "nv_inference_exec_count",
    "nv_cache_num_hits_per_model",
    "nv_cache_num_misses_per_model",
)


def counts(server, model):
    """The statistics and the metrics that do not depend on time."""
    [statistics] = server.fetch(f"/v2/models/{model}/stats").record()["body"]["model_stats"]
    found = Counter({key: statistics[key] for key in ("inference_count", "execution_count")})
    found.update({name: duration["count"] for name, duration in statistics["inference_stats"].items()})
    for batch in statistics["batch_stats"]:
        found[f"batches of {batch['batch_size']}"] = batch["compute_infer"]["count"]
    found.update(server.samples(COUNTERS, model=model, version=1))
    return +found


def counts_after(server, model, requests, executions=0, **others):
    """A server may count after it has answered, so this waits for at least those totals."""

    def settled():
        found = counts(server, model)
        in_metrics = sum(n for name, n in found.items() if name.startswith("nv_inference_request_"))
        return (
            min(found["success"] + found["fail"], in_metrics) >= requests
            and min(found["execution_count"], found["nv_inference_exec_count"]) >= executions
            and all(found[name] >= total for name, total in others.items())
        )

    wait_until(settled)
    return counts(server, model)
