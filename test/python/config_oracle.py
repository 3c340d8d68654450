"""Says what Python's protobuf makes of model configs.

Each case is a `text` or a `json` document, or an encoded `message`. Its answer is the config's canonical
text, or null if protobuf refuses it.
"""

import base64
import json
import sys

from google.protobuf import json_format, text_format
from tritonclient.grpc.model_config_pb2 import ModelConfig


def read(case):
    if "message" in case:
        return ModelConfig.FromString(base64.b64decode(case["message"]))
    if "json" in case:
        return json_format.Parse(case["json"], ModelConfig())
    return text_format.Parse(case["text"], ModelConfig())


def answer(case):
    try:
        return text_format.MessageToString(read(case), as_one_line=True)
    except (text_format.ParseError, json_format.ParseError, ValueError):
        return None


json.dump([answer(case) for case in json.load(sys.stdin)], sys.stdout)
