"""Answers in the odd or mistaken way that a request names."""

import numpy as np
import triton_python_backend_utils as pb_utils

FINAL = pb_utils.TRITONSERVER_RESPONSE_COMPLETE_FINAL


def response(**outputs):
    return pb_utils.InferenceResponse([pb_utils.Tensor(name, array) for name, array in outputs.items()])


def pair(*values):
    return np.array(values, np.int32)


class TritonPythonModel:
    def execute(self, requests):
        [request] = requests
        way, *words = pb_utils.get_input_tensor_by_name(request, "WAY").as_numpy()[0].decode().split()
        return getattr(self, way)(request, *words)

    def error(self, _request, code):
        error = pb_utils.TritonError(
            f"refused with {code}, 100% d\u00e9lib\u00e9r\u00e9", getattr(pb_utils.TritonError, code)
        )
        return [pb_utils.InferenceResponse(error=error)]

    def error_with_outputs(self, _request):
        return [pb_utils.InferenceResponse([pb_utils.Tensor("PAIR", pair(1, 2))], pb_utils.TritonError("no"))]

    def value_error(self, _request):
        raise ValueError("bad value")

    def model_exception(self, _request):
        raise pb_utils.TritonModelException("bad model")

    def too_few(self, _request):
        return []

    def too_many(self, _request):
        return [response(PAIR=pair(1, 2)), response(PAIR=pair(3, 4))]

    def not_a_list(self, _request):
        return response(PAIR=pair(1, 2))

    def not_a_response(self, _request):
        return ["text"]

    def wrong_type(self, _request):
        return [response(PAIR=np.array([1, 2], np.float64))]

    def wrong_shape(self, _request):
        return [response(PAIR=pair(1, 2, 3))]

    def undeclared_output(self, _request):
        return [response(PAIR=pair(1, 2), EXTRA=pair(3, 4))]

    def no_outputs(self, _request):
        return [response()]

    def strided(self, _request):
        return [response(PAIR=pair(1, 2, 3, 4)[::2], GRID=pair(1, 2, 3, 4, 5, 6).reshape(2, 3).T)]

    def from_dlpack(self, _request):
        capsule = pb_utils.Tensor("SOURCE", pair(5, 6)).to_dlpack()
        return [pb_utils.InferenceResponse([pb_utils.Tensor.from_dlpack("PAIR", capsule)])]

    def objects_as_text(self, _request):
        return [response(TEXT=np.array([b"bytes", "\u00e9", 7, 2.5, None], object))]

    def fixed_width_text(self, _request):
        return [response(TEXT=np.array([b"a", b"longer", b""]))]

    def not_utf8(self, _request):
        return [response(TEXT=np.array([b"\xff"], object))]

    def through_sender(self, request):
        request.get_response_sender().send(response(PAIR=pair(7, 8)), FINAL)

    def final_flag_alone(self, request):
        sender = request.get_response_sender()
        try:
            sender.send(flags=FINAL)
        except pb_utils.TritonModelException as error:
            sender.send(response(TEXT=np.array([str(error)], object)), FINAL)

    def with_parameters(self, _request):
        return [pb_utils.InferenceResponse([], parameters={"reason": "stop", "tokens": 3, "cached": True})]
