import asyncio
import json
import re
import threading
from pathlib import Path

import c_python_backend_utils
import numpy as np
import pytest
import triton_python_backend_utils as pb
from triton_python_backend_utils.testing import fake_server, record

FINAL = pb.TRITONSERVER_RESPONSE_COMPLETE_FINAL


def response(value, size=1):
    return pb.InferenceResponse([pb.Tensor("Y", np.full(size, value, np.uint8))])


def values(responses):
    return [int(pb.get_output_tensor_by_name(each, "Y").as_numpy()[0]) for each in responses]


def test_a_request_gives_back_what_it_was_given():
    tensor = pb.Tensor("X", np.ones(1))
    memory = pb.PreferredMemory(pb.TRITONSERVER_MEMORY_GPU, 1)
    parameters = {"big": 2**64 - 1, "flag": True, "text": "é"}
    request = pb.InferenceRequest("id", 2**63, [tensor], ["Y"], "m", 2, 1, 50, memory, None, parameters)
    assert (request.request_id(), request.inputs(), request.requested_output_names()) == (
        "id",
        [tensor],
        {"Y"},
    )
    assert json.loads(request.parameters()) == parameters
    request.set_flags(request.flags() | pb.TRITONSERVER_REQUEST_FLAG_SEQUENCE_END)
    assert (request.correlation_id(), request.flags(), request.timeout()) == (2**63, 3, 50)
    assert pb.get_input_tensor_by_name(request, "X") is tensor
    assert pb.get_input_tensor_by_name(request, "Z") is None
    assert pb.InferenceRequest(parameters=request.parameters()).parameters() == request.parameters()


def test_defaults():
    request = pb.InferenceRequest()
    assert (request.correlation_id(), request.flags(), request.parameters()) == (0, 0, "{}")
    assert not request.is_cancelled() and request.trace().get_context() is None
    empty = pb.InferenceResponse()
    assert (empty.has_error(), empty.error(), empty.output_tensors(), empty.parameters()) == (
        False,
        None,
        [],
        "{}",
    )
    assert pb.TritonError("no").code() == pb.TritonError.INTERNAL
    assert c_python_backend_utils.Tensor is pb.Tensor


@pytest.mark.parametrize(
    "arguments",
    [
        {"parameters": {"a": None}},
        {"parameters": {"a": [1]}},
        {"parameters": {"a": float("nan")}},
        {"parameters": {"a": 2**64}},
        {"parameters": {1: 1}},
        {"parameters": [1]},
        {"output_tensors": [None]},
        {"error": "text"},
    ],
)
def test_bad_responses_are_refused(arguments):
    with pytest.raises((pb.TritonModelException, TypeError)):
        pb.InferenceResponse(**arguments)


def test_a_recording_collects_from_another_thread():
    request = pb.InferenceRequest()
    recording = record(request)
    sender = request.get_response_sender()
    sender.send(response(1))
    with pytest.raises(TimeoutError):
        recording.wait(0)
    with pytest.raises(pb.TritonModelException, match="needs a response"):
        sender.send()
    recording.cancel()
    assert request.is_cancelled() and sender.is_cancelled()
    request.set_release_flags(pb.TRITONSERVER_REQUEST_RELEASE_RESCHEDULE)
    assert recording.rescheduled
    last = threading.Thread(target=sender.send, args=(response(2), FINAL))
    last.start()
    assert values(recording.wait()) == [1, 2]
    last.join()
    with pytest.raises(pb.TritonModelException, match="has been closed"):
        sender.send(response(3))


def test_a_model_that_is_not_decoupled_sends_exactly_one_response():
    sender = record(pb.InferenceRequest(), decoupled=False)
    with pytest.raises(pb.TritonModelException, match="cannot send complete final before sending a response"):
        sender.send(flags=FINAL)
    sender.send(response(1))
    with pytest.raises(pb.TritonModelException, match="more than one response"):
        sender.send(response(2))
    sender.send(flags=FINAL)
    assert values(sender.wait()) == [1]


def test_what_needs_a_server_says_so():
    request = pb.InferenceRequest(model_name="m")
    for call in (request.exec, request.get_response_sender, pb.get_model_dir, lambda: pb.load_model("m")):
        with pytest.raises(pb.TritonModelException, match=r"triton_python_backend_utils\.testing"):
            call()


def test_a_fake_server(tmp_path):
    def answer(model_name, request):
        return response(7) if model_name == "one" else (response(n) for n in range(3))

    async def call_both():
        stream = await pb.InferenceRequest(model_name="many").async_exec(decoupled=True)
        return [await pb.InferenceRequest(model_name="one").async_exec()] + [each async for each in stream]

    with fake_server(model_dir=tmp_path, answer=answer):
        assert pb.get_model_dir() == str(tmp_path)
        assert values([pb.InferenceRequest(model_name="one").exec()]) == [7]
        stream = pb.InferenceRequest(model_name="many").exec(decoupled=True)
        assert values([next(stream)]) == [0]
        assert (values(stream), values(stream), values(stream)) == ([1, 2], [0, 1, 2], [0, 1, 2])
        assert values(asyncio.run(call_both())) == [7, 0, 1, 2]
        pb.load_model("m")
        assert pb.is_model_ready("m", "1")
        pb.unload_model("m")
        assert not pb.is_model_ready("m")


def test_a_long_stream_is_not_kept_for_replay():
    large = response(1, 1 << 20)
    with fake_server(answer=lambda *_: [large] * 100):
        stream = pb.InferenceRequest(model_name="m").exec(decoupled=True)
        assert sum(values(stream)) == 100
        with pytest.raises(pb.TritonModelException, match="cannot be read again"):
            iter(stream)


def test_the_logger_writes_to_stderr(capsys):
    pb.Logger.log_warn("careful")
    pb.Logger.log("detail", pb.Logger.VERBOSE)
    assert capsys.readouterr().err == "warn: careful\ndebug: detail\n"


def test_metrics():
    counter = pb.MetricFamily("c", "", pb.MetricFamily.COUNTER).Metric({"a": "b"})
    gauge = pb.MetricFamily("g", "", pb.MetricFamily.GAUGE).Metric()
    histograms = pb.MetricFamily("h", "", pb.MetricFamily.HISTOGRAM)
    histogram = histograms.Metric(buckets=[1, 2, float("inf")])
    counter.increment(np.int64(2))
    gauge.set(5)
    gauge.increment(-1)
    histogram.observe(1)
    assert (counter.value(), gauge.value()) == (2, 4)
    for misuse in (
        lambda: counter.increment(-1),
        lambda: counter.set(1),
        lambda: gauge.observe(1),
        histogram.value,
        histograms.Metric,
        lambda: histograms.Metric(buckets=[2, 1]),
        lambda: histograms.Metric({"a": 1}, [1]),
    ):
        with pytest.raises(pb.TritonModelException):
            misuse()


def test_the_readme_example():
    (source,) = re.findall(
        r"```python\n(.*?)```", (Path(__file__).parents[1] / "README.md").read_text(), re.S
    )
    names = {}
    exec(source, names)
    names["test_scores_the_text"]()
