"""Only these cases use the model `batcher`, and each waits until the server has counted its requests."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from ..records import attempt
from ..registry import PROTOCOLS, case
from ..server import wait_until

REFUSE, RAISE = -1, -2

COUNTERS = (
    "nv_inference_request_success",
    "nv_inference_request_failure",
    "nv_inference_count",
    "nv_inference_exec_count",
)


def counts(client):
    """The statistics and the metrics that do not depend on time."""
    [statistics] = client.ask("get_inference_statistics", "batcher")["model_stats"]
    found = Counter({key: int(statistics.get(key, 0)) for key in ("inference_count", "execution_count")})
    for name, duration in statistics["inference_stats"].items():
        found[name] = int(duration.get("count", 0))
    for batch in statistics.get("batch_stats", []):
        found[f"batches of {batch['batch_size']}"] = int(batch["compute_infer"]["count"])
    found.update(client.server.samples(COUNTERS, model="batcher", version=1))
    return found


def run_batch(client, requests):
    """Each request is a list of rows, and they make four rows in all."""

    def send(rows):
        own_client = type(client)(client.server)
        try:
            return attempt("fails", own_client.infer, "batcher", {"X": np.int32(rows).reshape(-1, 1)})
        finally:
            own_client.stock.close()

    def is_counted():
        change = counts(client) - before
        requests_in_metrics = sum(n for name, n in change.items() if name.startswith("nv_inference_request_"))
        executed = change["execution_count"] == change["nv_inference_exec_count"] == 1
        return executed and change["success"] + change["fail"] == requests_in_metrics == len(requests)

    before = counts(client)
    with ThreadPoolExecutor(len(requests)) as pool:
        answers = list(pool.map(send, requests))
    wait_until(is_counted)
    return answers, counts(client) - before


BATCHES = {
    "one_request": [[1, 2, 3, 4]],
    "four_requests": [[1], [2], [3], [4]],
    "uneven": [[1], [2, 3, 4]],
    "one_refused": [[REFUSE], [2, 3, 4]],
    "exception": [[RAISE], [2, 3, 4]],
}


@case(PROTOCOLS, each=BATCHES)
def answers(client, requests):
    return run_batch(client, requests)[0]


@case(PROTOCOLS, each=BATCHES)
def counted(client, requests):
    return run_batch(client, requests)[1]


@case(PROTOCOLS)
def invalid_request_is_not_counted(client):
    before = counts(client)
    refusal = attempt("batch-size must be <= 4", client.infer, "batcher", {"X": np.zeros((5, 1), np.int32)})
    return [refusal, counts(client) - before]


def outline(value):
    if isinstance(value, dict):
        return {key: outline(member) for key, member in value.items()}
    return [outline(item) for item in value] if isinstance(value, list) else type(value).__name__


@case(["http"])
def statistics_layout(client):
    return outline(client.ask("get_inference_statistics", "batcher", "1"))


HISTOGRAM = "nv_inference_first_response_histogram_ms"


@case()
def metric_series(server):
    return sorted(name for name in server.samples("nv_inference", model="batcher") if HISTOGRAM not in name)


@case()
def has_first_response_histogram(server):
    return bool(server.samples(HISTOGRAM))
