import json

import numpy as np
import pytest
import triton_python_backend_utils as pb

X = {"name": "X", "data_type": "TYPE_FP32", "dims": [4]}


def config(**fields):
    return pb.ModelConfig(json.dumps({"name": "m", "max_batch_size": 4, "input": [], "output": [], **fields}))


def test_completing():
    completing = config(input=[{"name": "X", "data_type": "TYPE_INVALID", "dims": [], "optional": False}])
    completing.add_input(X)
    completing.add_input(X)
    completing.add_output({**X, "name": "Y", "dims": np.array([2])})
    completing.set_max_batch_size(8)
    completing.set_dynamic_batching()
    completing.set_model_transaction_policy({"decoupled": True})
    completing.as_dict()["dynamic_batching"]["max_queue_delay_microseconds"] = 5
    completed = json.loads(str(completing))
    assert completed["input"] == [pb.get_input_config_by_name(completed, "X")] == [{**X, "optional": False}]
    assert pb.get_output_config_by_name(completed, "Y")["dims"] == [2]
    assert pb.get_output_config_by_name(completed, "X") is None
    assert (completed["max_batch_size"], completed["dynamic_batching"]) == (
        8,
        {"max_queue_delay_microseconds": 5},
    )
    assert pb.using_decoupled_model_transaction_policy(completed)
    assert not pb.using_decoupled_model_transaction_policy({})


@pytest.mark.parametrize(
    ("method", "arguments", "text"),
    [
        ("set_max_batch_size", [2], "below the config's 4"),
        ("set_dynamic_batching", [], "has sequence_batching"),
        ("set_model_transaction_policy", [{"decoupled": True}], "sets decoupled to True"),
        ("set_model_transaction_policy", [{"other": True}], "'other'"),
        ("add_input", [{**X, "dims": [5]}], r"dims \[5\], but the config has \[4\]"),
        ("add_input", [{**X, "data_type": "TYPE_INT8"}], "TYPE_INT8"),
        ("add_input", [{**X, "optional": True}], "optional True"),
        ("add_input", [{"name": "Z", "dims": [1]}], "no 'data_type'"),
        ("add_output", [{**X, "optional": True}], "'optional'"),
    ],
)
def test_conflicts(method, arguments, text):
    written = config(
        input=[{**X, "optional": False}], sequence_batching={}, model_transaction_policy={"decoupled": False}
    )
    with pytest.raises(ValueError, match=f"model 'm' .*{text}"):
        getattr(written, method)(*arguments)
