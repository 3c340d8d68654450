"""Writes all that happens to it in a journal, and stops at any request that a case holds.

Y is the sum of the inputs X and W, times the config's `factor`. Z is minus X. A request's parameters can
name a model that is to `fail` it, or to `omit` Z, and a model to `call` on the way.
"""

import json
import os
import time
from pathlib import Path

import triton_python_backend_utils as pb_utils

JOURNAL = Path(os.environ["COMPARISON_JOURNAL"])


class TritonPythonModel:
    def initialize(self, args):
        config = json.loads(args["model_config"])
        self.name, self.version = args["model_name"], args["model_version"]
        self.instance = args["model_instance_name"]
        self.outputs = [output["name"] for output in config["output"]]
        self.factor = int(config["parameters"]["factor"]["string_value"])
        self.write("initialize")

    def finalize(self):
        self.write("finalize")

    def write(self, event, **details):
        entry = {"event": event, "model": self.name, "version": self.version, "instance": self.instance}
        with open(JOURNAL / "entries", "a") as file:
            file.write(json.dumps({**entry, **details}) + "\n")

    def execute(self, requests):
        self.write("execute", requests=[describe(request) for request in requests])
        while any((JOURNAL / f"{self.name}.{request.request_id()}").exists() for request in requests):
            time.sleep(0.005)
        return [self.respond(request) for request in requests]

    def respond(self, request):
        orders = json.loads(request.parameters())
        inputs = {tensor.name(): tensor.as_numpy() for tensor in request.inputs()}
        if orders.get("fail") == self.name:
            error = pb_utils.TritonError("told to fail", pb_utils.TritonError.UNAVAILABLE)
            return pb_utils.InferenceResponse(error=error)
        if "call" in orders:
            return pb_utils.InferenceRequest(
                model_name=orders["call"], inputs=request.inputs(), requested_output_names=["Y"]
            ).exec()
        results = {"Y": (inputs["X"] + inputs.get("W", 0)) * self.factor, "Z": -inputs["X"]}
        given = [name for name in self.outputs if name != "Z" or orders.get("omit") != self.name]
        return pb_utils.InferenceResponse([pb_utils.Tensor(name, results[name]) for name in given])


def describe(request):
    return {
        "id": request.request_id(),
        "sequence": request.correlation_id(),
        "flags": request.flags(),
        "timeout": request.timeout(),
        "parameters": json.loads(request.parameters()),
        "wanted": sorted(request.requested_output_names()),
        "inputs": {tensor.name(): listed(tensor.as_numpy()) for tensor in request.inputs()},
        "types": {tensor.name(): str(tensor.as_numpy().dtype) for tensor in request.inputs()},
    }


def listed(array):
    return repr(array.tolist()) if array.dtype == object else array.tolist()
