import json

import pytest
from neso_worker.frames import make_encoder


@pytest.mark.parametrize("c_encoder", [json.encoder.c_make_encoder, None], ids=["CPython", "another Python"])
def test_headers_are_encoded_as_json_would(monkeypatch, c_encoder):
    monkeypatch.setattr(json.encoder, "c_make_encoder", c_encoder)
    encode = make_encoder()
    with pytest.raises(TypeError, match="not JSON serializable"):
        encode(["log", object()])
    message = ("infer", 2**63, {"id": 'é"\n\ud800', "shape": (1, 16), "direct": True}, None, 0.1, ())
    assert encode(message) == json.dumps(message, separators=(",", ":"))
