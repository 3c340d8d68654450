from __future__ import annotations

import math
import weakref
from collections.abc import Iterable, Mapping
from enum import IntEnum

from . import _host
from ._errors import TritonModelException


class MetricKind(IntEnum):
    COUNTER = 0
    GAUGE = 1
    HISTOGRAM = 2


class Metric:
    """One series of a family. It is served for as long as this object lives."""

    def __init__(
        self, family: MetricFamily, labels: Mapping[str, str] | None, buckets: Iterable[float] | None
    ) -> None:
        self._family = family
        self._handle = next(_host.metric_handles)
        labels = dict(labels or {})
        if not all(isinstance(text, str) for label in labels.items() for text in label):
            raise TritonModelException(f"the labels of metric '{family._name}' must be strings: {labels!r}")
        _host.current.create_metric(self._handle, family._handle, labels, self._check_buckets(buckets))
        _drop_with(self, self._handle)

    def increment(self, value: float) -> None:
        self._require("increment", MetricKind.COUNTER, MetricKind.GAUGE)
        if self._family._kind == MetricKind.COUNTER and not value >= 0:
            raise TritonModelException(f"counter '{self._family._name}' cannot be incremented by {value}")
        _host.current.update_metric(self._handle, "increment", float(value))

    def set(self, value: float) -> None:
        self._require("set", MetricKind.GAUGE)
        _host.current.update_metric(self._handle, "set", float(value))

    def observe(self, value: float) -> None:
        self._require("observe", MetricKind.HISTOGRAM)
        _host.current.update_metric(self._handle, "observe", float(value))

    def value(self) -> float:
        self._require("value", MetricKind.COUNTER, MetricKind.GAUGE)
        return _host.current.metric_value(self._handle)

    def _require(self, method: str, *kinds: MetricKind) -> None:
        family = self._family
        if family._kind not in kinds:
            raise TritonModelException(
                f"metric '{family._name}' is a {family._kind.name.lower()}, which does not support {method}()"
            )

    def _check_buckets(self, buckets: Iterable[float] | None) -> list[float] | None:
        name = self._family._name
        if self._family._kind != MetricKind.HISTOGRAM:
            if buckets is not None:
                raise TritonModelException(f"metric '{name}' is not a histogram, so it takes no buckets")
            return None
        if buckets is None:
            raise TritonModelException(f"histogram '{name}' needs buckets")
        # Every histogram ends with a bucket for infinity anyway.
        bounds = [float(bound) for bound in buckets if bound != math.inf]
        if not all(map(math.isfinite, bounds)) or bounds != sorted(set(bounds)):
            raise TritonModelException(f"the buckets of histogram '{name}' must be rising numbers: {bounds}")
        return bounds


_Metric = Metric


class MetricFamily:
    """A custom metric on the server's metrics port. Models and instances that give one name share it."""

    COUNTER = MetricKind.COUNTER
    GAUGE = MetricKind.GAUGE
    HISTOGRAM = MetricKind.HISTOGRAM

    def __init__(self, name: str, description: str, kind: MetricKind) -> None:
        self._name = str(name)
        self._kind = MetricKind(kind)
        self._handle = next(_host.metric_handles)
        _host.current.create_family(self._handle, self._name, str(description), self._kind.name.lower())
        _drop_with(self, self._handle)

    def Metric(
        self, labels: Mapping[str, str] | None = None, buckets: Iterable[float] | None = None
    ) -> _Metric:
        return _Metric(self, labels, buckets)


def _drop_with(owner: object, handle: int) -> None:
    # The host is looked up late, because a forked child must not speak for its parent.
    weakref.finalize(owner, lambda: _host.current.drop_metric(handle))
