"""Answers a question about what a model can see, as JSON."""

import json
import os

import numpy as np
import triton_python_backend_utils as pb_utils

from . import beside_model


def raised(action):
    try:
        action()
    except Exception as error:
        return type(error).__name__
    return None


def described(tensor):
    array = tensor.as_numpy()
    return {
        "shape": tensor.shape(),
        "dtype": str(array.dtype),
        "values": repr(array.tolist()),
        "writable": array.flags.writeable,
        "is_cpu": tensor.is_cpu(),
    }


class TritonPythonModel:
    def initialize(self, args):
        self.args = args
        self.config = json.loads(args["model_config"])

    def execute(self, requests):
        responses = []
        for request in requests:
            question = pb_utils.get_input_tensor_by_name(request, "QUESTION").as_numpy()[0].decode()
            answer = np.array([json.dumps(getattr(self, question)(request))], dtype=object)
            responses.append(pb_utils.InferenceResponse([pb_utils.Tensor("ANSWER", answer)]))
        return responses

    def request(self, request):
        return {
            "id": request.request_id(),
            "correlation_id": request.correlation_id(),
            "flags": request.flags(),
            # As text, since 1 and 1.0 must stay apart, and large integers exact.
            "parameters": {name: repr(value) for name, value in json.loads(request.parameters()).items()},
            "outputs": sorted(request.requested_output_names()),
            "is_cancelled": request.is_cancelled(),
        }

    def timeout(self, request):
        return request.timeout()

    def inputs(self, request):
        return {tensor.name(): described(tensor) for tensor in request.inputs()}

    def arguments(self, _request):
        root = os.path.dirname(self.args["model_repository"])
        return {name: value.replace(root, "") for name, value in self.args.items() if name != "model_config"}

    def model_config(self, _request):
        return self.config

    def files(self, _request):
        return {
            "model_dir": os.path.relpath(pb_utils.get_model_dir(), self.args["model_repository"]),
            "module": __name__,
            "relative_import": beside_model.WORD,
            "absolute_import": __import__("beside_model").WORD,
        }

    def lookups(self, request):
        return [
            pb_utils.get_input_tensor_by_name(request, "NUMBERS"),
            pb_utils.get_input_config_by_name(self.config, "NUMBERS"),
            pb_utils.get_input_config_by_name(self.config, "ABSENT"),
            pb_utils.get_output_config_by_name(self.config, "ANSWER"),
            pb_utils.using_decoupled_model_transaction_policy(self.config),
        ]

    def conversions(self, _request):
        serialized = pb_utils.serialize_byte_tensor(np.array([b"a", "\u00e9", 7], dtype=object))
        types = pb_utils.TRITON_STRING_TO_NUMPY
        return {
            "by_name": {name: np.dtype(pb_utils.triton_string_to_numpy(name)).name for name in types},
            "by_number": [np.dtype(pb_utils.triton_to_numpy_type(n)).name for n in range(1, 14)],
            "numbers": {
                name: pb_utils.numpy_to_triton_type(np.dtype(dtype).type) for name, dtype in types.items()
            },
            "serialized": serialized.hex(),
            "deserialized": repr(pb_utils.deserialize_bytes_tensor(serialized).tolist()),
        }

    def constants(self, _request):
        names = [
            "REQUEST_FLAG_SEQUENCE_START",
            "REQUEST_FLAG_SEQUENCE_END",
            "RESPONSE_COMPLETE_FINAL",
            "REQUEST_RELEASE_ALL",
            "REQUEST_RELEASE_RESCHEDULE",
        ]
        return {name: int(getattr(pb_utils, f"TRITONSERVER_{name}")) for name in names}

    def errors(self, _request):
        plain = pb_utils.TritonError("plain")
        response = pb_utils.InferenceResponse(error=plain)
        codes = filter(str.isupper, dir(pb_utils.TritonError))
        return {
            "codes": {name: int(getattr(pb_utils.TritonError, name)) for name in codes},
            "default": [plain.message(), plain.code() == pb_utils.TritonError.INTERNAL],
            "response": [response.has_error(), response.error().message(), response.output_tensors()],
        }

    def misuse(self, _request):
        strided = np.arange(6).reshape(2, 3).T
        return {
            "unicode_array": raised(lambda: pb_utils.Tensor("T", np.array(["text"]))),
            "empty_name": raised(lambda: pb_utils.Tensor("", np.zeros(1))),
            "none_as_output": raised(lambda: pb_utils.InferenceResponse([None])),
            "strided_dlpack": raised(lambda: pb_utils.Tensor.from_dlpack("T", strided)),
            "bytes_to_dlpack": raised(lambda: pb_utils.Tensor("T", np.array([b"a"], object)).to_dlpack()),
        }

    def dlpack(self, request):
        numbers = pb_utils.get_input_tensor_by_name(request, "NUMBERS")
        # Not straight from NumPy: Triton then prints a complaint of NumPy's without end.
        source = pb_utils.Tensor("SOURCE", np.arange(6, dtype=np.int16).reshape(2, 3))
        made = pb_utils.Tensor.from_dlpack("T", source)
        return {
            "device": [int(part) for part in numbers.__dlpack_device__()],
            "to_numpy": np.from_dlpack(numbers).tolist(),
            "through_capsule": pb_utils.Tensor.from_dlpack("T", numbers.to_dlpack()).as_numpy().tolist(),
            "from_object": [made.shape(), made.as_numpy().tolist()],
        }

    def logger(self, _request):
        logger = pb_utils.Logger
        levels = [logger.log, logger.log_info, logger.log_warn, logger.log_error, logger.log_verbose]
        print("printed by a model")
        return [raised(lambda write=write: write("logged by a model")) for write in levels]
