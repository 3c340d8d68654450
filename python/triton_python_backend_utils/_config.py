from __future__ import annotations

import json
import operator
from collections.abc import Mapping
from typing import Any

_REQUIRED_TENSOR_KEYS = ("name", "data_type", "dims")


class ModelConfig:
    """What `auto_complete_config` adds to. Anything that contradicts config.pbtxt raises ValueError."""

    def __init__(self, model_config_str: str) -> None:
        # Models reach into this attribute for the fields that have no setter, so it keeps Triton's name.
        self._model_config: dict[str, Any] = json.loads(model_config_str)

    def __str__(self) -> str:
        return json.dumps(self._model_config, default=_from_numpy)

    def as_dict(self) -> dict[str, Any]:
        """The config itself, not a copy."""
        return self._model_config

    def set_max_batch_size(self, max_batch_size: int) -> None:
        configured = self._model_config.get("max_batch_size", 0)
        if max_batch_size < configured:
            raise self._error(f"sets max_batch_size {max_batch_size}, below the config's {configured}")
        self._model_config["max_batch_size"] = operator.index(max_batch_size)

    def set_dynamic_batching(self) -> None:
        for scheduler in ("sequence_batching", "ensemble_scheduling"):
            if scheduler in self._model_config:
                raise self._error(f"sets dynamic_batching, but the config has {scheduler}")
        self._model_config.setdefault("dynamic_batching", {})

    def set_model_transaction_policy(self, transaction_policy_dict: Mapping[str, bool]) -> None:
        self._refuse_other_keys("the transaction policy", transaction_policy_dict, ("decoupled",))
        policy = self._model_config.setdefault("model_transaction_policy", {})
        for key, wanted in transaction_policy_dict.items():
            if policy.setdefault(key, wanted) != wanted:
                raise self._error(f"sets {key} to {wanted}, but the config has {policy[key]}")

    def add_input(self, input: Mapping[str, Any]) -> None:
        """Takes `name`, `data_type`, `dims` and, if wanted, `optional`."""
        self._add_tensor("input", input, (*_REQUIRED_TENSOR_KEYS, "optional"))

    def add_output(self, output: Mapping[str, Any]) -> None:
        """Takes `name`, `data_type` and `dims`."""
        self._add_tensor("output", output, _REQUIRED_TENSOR_KEYS)

    def _add_tensor(self, role: str, given: Mapping[str, Any], allowed: tuple[str, ...]) -> None:
        subject = f"{role} '{given['name']}'" if "name" in given else f"an {role}"
        self._refuse_other_keys(subject, given, allowed)
        for key in _REQUIRED_TENSOR_KEYS:
            if key not in given:
                raise self._error(f"adds {subject} with no '{key}'")
        tensor = {**given, "dims": list(given["dims"])}
        configured = _find(self._model_config, role, tensor["name"])
        if configured is None:
            self._model_config.setdefault(role, []).append(tensor)
            return
        for key, wanted in tensor.items():
            left_out = configured.get(key) in (None, "TYPE_INVALID", [])
            if not left_out and configured[key] != wanted:
                raise self._error(f"gives {subject} {key} {wanted}, but the config has {configured[key]}")
        configured.update(tensor)

    def _refuse_other_keys(self, subject: str, given: Mapping[str, Any], allowed: tuple[str, ...]) -> None:
        for key in given:
            if key not in allowed:
                raise self._error(f"gives {subject} the property '{key}'; it takes only {', '.join(allowed)}")

    def _error(self, mistake: str) -> ValueError:
        return ValueError(f"auto_complete_config of model '{self._model_config.get('name', '')}' {mistake}")


def _from_numpy(value: Any) -> Any:
    if not hasattr(value, "tolist"):
        raise TypeError(f"a model config cannot hold {value!r}")
    return value.tolist()


def _find(model_config: Mapping[str, Any], role: str, name: str) -> dict[str, Any] | None:
    return next((tensor for tensor in model_config.get(role, ()) if tensor["name"] == name), None)


def get_input_config_by_name(model_config: Mapping[str, Any], name: str) -> dict[str, Any] | None:
    return _find(model_config, "input", name)


def get_output_config_by_name(model_config: Mapping[str, Any], name: str) -> dict[str, Any] | None:
    return _find(model_config, "output", name)


def using_decoupled_model_transaction_policy(model_config: Mapping[str, Any]) -> bool:
    return bool(model_config.get("model_transaction_policy", {}).get("decoupled", False))
