"""Ranks documents by the cosine between their all-MiniLM-L6-v2 embeddings and a query's."""

from __future__ import annotations

from pathlib import Path

import numpy as np
import triton_python_backend_utils as pb_utils
from numpy.typing import NDArray
from tokenizers import Encoding, Tokenizer

BATCH_SIZE = 16
WIDTH = 384
# Where sentence-transformers cuts a text for this model.
MOST_TOKENS = 256


def texts_of(request: pb_utils.InferenceRequest, name: str) -> list[str]:
    tensor = pb_utils.get_input_tensor_by_name(request, name)
    assert tensor is not None, "the server refuses a request that lacks an input"
    return [element.decode(errors="replace") for element in tensor.as_numpy()]


def padded(rows: list[list[int]]) -> NDArray[np.int64]:
    length = max(map(len, rows))
    return np.array([row + [0] * (length - len(row)) for row in rows], np.int64)


class CallFailed(Exception):
    def __init__(self, error: pb_utils.TritonError) -> None:
        self.error = error


def embed(batch: list[Encoding]) -> NDArray[np.float32]:
    """The mean of each text's token vectors, scaled to length 1."""
    mask = padded([text.attention_mask for text in batch])
    result = pb_utils.InferenceRequest(
        model_name="minilm",
        inputs=[
            pb_utils.Tensor("input_ids", padded([text.ids for text in batch])),
            pb_utils.Tensor("attention_mask", mask),
            pb_utils.Tensor("token_type_ids", np.zeros_like(mask)),
        ],
        requested_output_names=["last_hidden_state"],
    ).exec()
    if error := result.error():
        raise CallFailed(error)
    sums = (result.output_tensors()[0].as_numpy() * mask[:, :, np.newaxis]).sum(axis=1)
    return np.asarray(sums / np.linalg.norm(sums, axis=1, keepdims=True), np.float32)


class TritonPythonModel:
    def initialize(self, args: dict[str, str]) -> None:
        self.tokenizer = Tokenizer.from_file(str(Path(pb_utils.get_model_dir()) / "tokenizer.json"))
        self.tokenizer.no_padding()
        self.tokenizer.enable_truncation(MOST_TOKENS)

    def execute(self, requests: list[pb_utils.InferenceRequest]) -> list[pb_utils.InferenceResponse]:
        return [self.rank(request) for request in requests]

    def rank(self, request: pb_utils.InferenceRequest) -> pb_utils.InferenceResponse:
        texts = self.tokenizer.encode_batch(texts_of(request, "query") + texts_of(request, "documents"))
        # Texts of like length share a batch, so that little of it is padding.
        by_length = sorted(range(len(texts)), key=lambda index: len(texts[index].ids))
        embeddings = np.empty((len(texts), WIDTH), np.float32)
        try:
            for start in range(0, len(texts), BATCH_SIZE):
                chosen = by_length[start : start + BATCH_SIZE]
                embeddings[chosen] = embed([texts[index] for index in chosen])
        except CallFailed as failure:
            # The error keeps its code, so a client can tell whether to try again.
            return pb_utils.InferenceResponse(error=failure.error)

        scores = embeddings[1:] @ embeddings[0]
        order = np.argsort(-scores, kind="stable").astype(np.int32)
        return pb_utils.InferenceResponse(
            [pb_utils.Tensor("scores", scores), pb_utils.Tensor("order", order)]
        )
