"""A decoupled model that follows a script: a number is a response, and each word is a step below."""

import threading

import numpy as np
import triton_python_backend_utils as pb_utils

FINAL = pb_utils.TRITONSERVER_RESPONSE_COMPLETE_FINAL


def number(value):
    return pb_utils.InferenceResponse([pb_utils.Tensor("N", np.array([value], np.int32))])


def error(code):
    return pb_utils.InferenceResponse(error=pb_utils.TritonError("a step failed", code))


def follow(sender, steps):
    for step in steps:
        # A closing full stop puts the final flag on the step's response.
        word, flags = step.rstrip("."), FINAL if step.endswith(".") else 0
        if word == "":
            sender.send(flags=flags)
        elif word == "error":
            sender.send(error(pb_utils.TritonError.INVALID_ARG), flags)
        elif word == "outage":
            sender.send(error(pb_utils.TritonError.UNAVAILABLE), flags)
        elif word == "raise":
            raise ValueError("the script raised")
        else:
            sender.send(number(int(word)), flags)


class TritonPythonModel:
    def execute(self, requests):
        [request] = requests
        steps = pb_utils.get_input_tensor_by_name(request, "SCRIPT").as_numpy()[0].decode().split()
        if steps == ["return"]:
            return [number(0)]
        if steps[0] == "thread":
            threading.Thread(target=follow, args=(request.get_response_sender(), steps[1:])).start()
        else:
            follow(request.get_response_sender(), steps)
        return None
