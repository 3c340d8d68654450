"""Fetches all-MiniLM-L6-v2 (90 MB) and its tokeniser from Hugging Face into the model folders."""

import shutil
from pathlib import Path

from huggingface_hub import hf_hub_download

MODELS = Path(__file__).parent / "models"
FILES = {"onnx/model.onnx": "minilm/1/model.onnx", "tokenizer.json": "rerank/1/tokenizer.json"}

for source, target in FILES.items():
    fetched = hf_hub_download("Xenova/all-MiniLM-L6-v2", source)
    path = MODELS / target
    path.parent.mkdir(exist_ok=True)
    shutil.copyfile(fetched, path)
    print("Wrote", path)
