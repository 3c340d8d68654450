"""Embeds texts one at a time as sentence-transformers does: cut at 256 tokens, mean pooling, L2 norm."""

import json
import sys

import numpy as np
import onnxruntime
from tokenizers import Tokenizer

settings = json.load(sys.stdin)
tokenizer = Tokenizer.from_file(settings["tokenizer"])
tokenizer.no_padding()
tokenizer.enable_truncation(256)
session = onnxruntime.InferenceSession(settings["model"])


def embed(text):
    encoding = tokenizer.encode(text)
    rows = {"input_ids": encoding.ids, "attention_mask": encoding.attention_mask}
    rows["token_type_ids"] = encoding.type_ids
    feed = {name: np.array([row], np.int64) for name, row in rows.items()}
    mean = session.run(["last_hidden_state"], feed)[0][0].mean(axis=0)
    return (mean / np.linalg.norm(mean)).tolist()


json.dump([embed(text) for text in settings["texts"]], sys.stdout)
