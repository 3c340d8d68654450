"""Misuse, such as a counter that goes down, cannot be compared: it can crash Triton."""

from ..registry import case
from .calls import order


@case()
def values_and_exposition(server):
    values = order(server, "measure")
    return {
        "values": values,
        "comments": sorted(
            line for line in server.metric_lines() if line.startswith("#") and " custom_" in line
        ),
        "samples": server.samples("custom_"),
    }
