"""Sends sentences to MiniLM from many of Triton's clients at once, and compares with ONNX Runtime.

Standard input has the server's addresses, the model's name and files, and the number of clients. For each way
of sending, this prints the number of answers, the largest error, and how often each batch size ran.
"""

import json
import queue
import sys
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnxruntime
import tritonclient.grpc as triton_grpc
import tritonclient.http as triton_http
from tokenizers import Tokenizer

SETTINGS = json.load(sys.stdin)
NAME, CLIENTS, OUTPUT = SETTINGS["name"], SETTINGS["clients"], "last_hidden_state"

SUBJECTS = ["The cat", "A tired engineer", "My neighbour", "Zoë", "The old ferry", "Nobody", "A child", "She"]
ENDINGS = [
    "waited.",
    "crossed the river before dawn.",
    "did not expect the café to be closed on a Tuesday.",
    "was late again, although the roads were empty and the weather could hardly have been better.",
]

tokenizer = Tokenizer.from_file(SETTINGS["tokenizer"])
session = onnxruntime.InferenceSession(SETTINGS["model"])


def tokenize(sentence):
    encoding = tokenizer.encode(sentence)
    rows = {"input_ids": encoding.ids, "attention_mask": encoding.attention_mask}
    rows["token_type_ids"] = encoding.type_ids
    return {name: np.array([row], np.int64) for name, row in rows.items()}


# Each sentence is sent as it is, and padded to a common length as many pipelines do.
sentences = [f"{subject} {ending}" for subject in SUBJECTS for ending in ENDINGS]
tokenizer.no_padding()
FEEDS = [tokenize(sentence) for sentence in sentences]
tokenizer.enable_padding(length=32)
FEEDS += [tokenize(sentence) for sentence in sentences]
EXPECTED = [session.run([OUTPUT], feed)[0] for feed in FEEDS]


def inputs_of(module, feed, **options):
    return [
        module.InferInput(name, list(array.shape), "INT64").set_data_from_numpy(array, **options)
        for name, array in feed.items()
    ]


def over_http(feeds, binary):
    outputs = [triton_http.InferRequestedOutput(OUTPUT, binary_data=binary)]
    with triton_http.InferenceServerClient(SETTINGS["http"], network_timeout=600) as client:
        requests = [inputs_of(triton_http, feed, binary_data=binary) for feed in feeds]
        return [client.infer(NAME, inputs, outputs=outputs) for inputs in requests]


def grpc_client():
    return triton_grpc.InferenceServerClient(SETTINGS["grpc"], channel_args=[("grpc.enable_http_proxy", 0)])


def over_grpc(feeds):
    with grpc_client() as client:
        return [client.infer(NAME, inputs_of(triton_grpc, feed)) for feed in feeds]


def over_stream(feeds):
    answers = queue.Queue()
    with grpc_client() as client:
        client.start_stream(lambda result, error: answers.put((result, error)))
        for feed in feeds:
            client.async_stream_infer(NAME, inputs_of(triton_grpc, feed))
        results = [answers.get() for _ in feeds]
    for _, error in results:
        if error:
            raise error
    return [result for result, _ in results]


def batch_counts():
    with grpc_client() as client:
        [stats] = client.get_inference_statistics(NAME).model_stats
    return Counter({batch.batch_size: batch.compute_infer.count for batch in stats.batch_stats})


def measure(send):
    start = threading.Barrier(CLIENTS)

    def errors_of(client):
        start.wait()
        errors = []
        for result, expected in zip(send(FEEDS[client::CLIENTS]), EXPECTED[client::CLIENTS]):
            answer = result.as_numpy(OUTPUT)
            assert answer.shape == expected.shape, (answer.shape, expected.shape)
            errors.append(np.abs(answer - expected).max())
        return errors

    before = batch_counts()
    with ThreadPoolExecutor(CLIENTS) as pool:
        errors = np.concatenate(list(pool.map(errors_of, range(CLIENTS))))
    return {"answers": len(errors), "largestError": float(errors.max()), "batches": batch_counts() - before}


WAYS = {
    "json": lambda feeds: over_http(feeds, False),
    "binary": lambda feeds: over_http(feeds, True),
    "grpc": over_grpc,
    "stream": over_stream,
}
json.dump({way: measure(send) for way, send in WAYS.items()}, sys.stdout, allow_nan=False)
