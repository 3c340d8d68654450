"""Uses the server from inside an async `execute`, and answers with what came of it, as JSON."""

import asyncio
import inspect
import json

import numpy as np
import triton_python_backend_utils as pb_utils


def make_request(model, inputs, outputs, **options):
    tensors = [
        pb_utils.Tensor(name, np.array([value], object) if isinstance(value, str) else np.float32(value))
        for name, value in inputs.items()
    ]
    return pb_utils.InferenceRequest(
        model_name=model, inputs=tensors, requested_output_names=outputs, **options
    )


def plain(tensor):
    array = tensor.as_numpy()
    return [value.decode() for value in array] if array.dtype == object else array.tolist()


def described(response):
    if response.has_error():
        error = response.error()
        codes = filter(str.isupper, dir(pb_utils.TritonError))
        code = next(name for name in codes if getattr(pb_utils.TritonError, name) == error.code())
        return {"status": code, "error": error.message()}
    return {tensor.name(): plain(tensor) for tensor in response.output_tensors()}


class TritonPythonModel:
    def initialize(self, _args):
        kinds = pb_utils.MetricFamily
        self.families = [
            kinds(name="custom_things", description="Things that were counted", kind=kinds.COUNTER),
            kinds(name="custom_level", description="A level that was set", kind=kinds.GAUGE),
            kinds(name="custom_sizes", description="Sizes that were seen", kind=kinds.HISTOGRAM),
        ]
        self.things = self.families[0].Metric(labels={"shade": 'a "dark" one', "model": "caller"})
        self.level = self.families[1].Metric()
        self.sizes = self.families[2].Metric(labels={"unit": "cm"}, buckets=[0.5, 1, 10])

    async def execute(self, requests):
        [request] = requests
        order = json.loads(pb_utils.get_input_tensor_by_name(request, "ORDER").as_numpy()[0])
        try:
            result = getattr(self, order.pop("action"))(**order)
            result = await result if inspect.isawaitable(result) else result
        except pb_utils.TritonModelException as error:
            result = {"status": "raised", "error": str(error)}
        answer = np.array([json.dumps(result)], object)
        return [pb_utils.InferenceResponse([pb_utils.Tensor("RESULT", answer)])]

    def call(self, **request):
        return described(make_request(**request).exec())

    async def call_async(self, **request):
        return described(await make_request(**request).async_exec())

    async def gather(self, requests):
        responses = await asyncio.gather(*(make_request(**request).async_exec() for request in requests))
        return [described(response) for response in responses]

    def stream(self, **request):
        return [described(response) for response in make_request(**request).exec(decoupled=True)]

    async def stream_async(self, **request):
        return [described(response) for response in await make_request(**request).async_exec(decoupled=True)]

    def load(self, name, config="", files=None):
        contents = files and {f"file:{path}": text.encode() for path, text in files.items()}
        pb_utils.load_model(name, config=config, files=contents)

    def unload(self, name):
        pb_utils.unload_model(name)

    def readiness(self, name, version=""):
        return pb_utils.is_model_ready(name, version)

    def measure(self):
        self.things.increment(2)
        self.things.increment(0.5)
        self.level.set(10)
        self.level.increment(-3)
        for size in (0.25, 1, 4, 100):
            self.sizes.observe(size)
        return [self.things.value(), self.level.value()]
