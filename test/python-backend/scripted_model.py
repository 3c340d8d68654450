"""The body of `execute` comes in a request's `script` parameter, so that one worker serves many tests."""

import asyncio
import json
import os
import textwrap
import time

import numpy as np
import triton_python_backend_utils as pb

FINAL = pb.TRITONSERVER_RESPONSE_COMPLETE_FINAL


def response(value=None):
    return pb.InferenceResponse(parameters={"value": json.dumps(value)})


def reply(value=None):
    return [response(value)]


def outcome(received):
    """What `response` put in a response, or its error."""
    if received.has_error():
        return f"{received.error().code().name}: {received.error().message()}"
    return json.loads(json.loads(received.parameters()).get("value", "null"))


def call(model, script, **arguments):
    return pb.InferenceRequest(model_name=model, parameters={"script": script}, **arguments)


def floats(*values):
    return pb.Tensor("X", np.array([values], np.float32))


def raised(function):
    try:
        function()
    except pb.TritonModelException as error:
        return str(error)


def marker(name):
    return os.path.join(pb.get_model_dir(), "..", "..", "..", name)


def mark(name):
    open(marker(name), "w").close()


def until(condition):
    while not condition():
        time.sleep(0.005)


def wait_for(name):
    until(lambda: os.path.exists(marker(name)))


async def async_wait_for(name):
    while not os.path.exists(marker(name)):
        await asyncio.sleep(0.005)


def compile_script(requests, keyword):
    body = textwrap.indent(textwrap.dedent(json.loads(requests[0].parameters())["script"]), "    ")
    names = dict(globals())
    exec(compile(f"{keyword} script(self, requests, request):\n{body}", "script.py", "exec"), names)
    return names["script"]


class Plain:
    def initialize(self, args):
        self.args = args

    def execute(self, requests):
        return compile_script(requests, "def")(self, requests, requests[0])


class Async:
    async def execute(self, requests):
        return await compile_script(requests, "async def")(self, requests, requests[0])
