import numpy as np

from ..records import attempt
from ..registry import PROTOCOLS, by_name, case

MODELS = by_name("add_sub", "batcher", "completed", "streamer", "witness")


@case(PROTOCOLS)
def health(client):
    return [client.stock.is_server_live(), client.stock.is_server_ready()]


@case(PROTOCOLS)
def server_name(client):
    return client.ask("get_server_metadata")["name"]


@case(PROTOCOLS, each=MODELS)
def metadata(client, model):
    return client.ask("get_model_metadata", model)


@case(PROTOCOLS, each=MODELS)
def config(client, model):
    return client.ask("get_model_config", model)


@case(PROTOCOLS)
def readiness(client):
    asked = [("add_sub", ""), ("add_sub", "1"), ("add_sub", "9"), ("spare", ""), ("absent", "")]
    return [client.stock.is_model_ready(*model) for model in asked]


UNKNOWN = {
    "metadata": ("Request for unknown model: 'absent' is not found", "get_model_metadata", "absent"),
    "config": ("Request for unknown model: 'echo' version 9 is not found", "get_model_config", "echo", "9"),
    "statistics": ("requested model 'absent' is not available", "get_inference_statistics", "absent"),
    "statistics_version": (
        "requested model version is not available for model",
        *("get_inference_statistics", "echo", "9"),
    ),
}


@case(PROTOCOLS, each=UNKNOWN)
def unknown(client, row):
    return attempt(row[0], client.ask, *row[1:])


@case(PROTOCOLS, each={"default": {}, "given": {"STEP": np.int32([[10], [20]])}})
def completed_model_runs(client, step):
    return client.infer("completed", {"X": np.int32([[1, 2], [3, 4]]), **step})
