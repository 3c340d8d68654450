"""The name of Triton's compiled module, which some models import directly."""

from triton_python_backend_utils import *  # noqa: F403
from triton_python_backend_utils import MetricKind

COUNTER = MetricKind.COUNTER
GAUGE = MetricKind.GAUGE
HISTOGRAM = MetricKind.HISTOGRAM
