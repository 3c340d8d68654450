"""Parses the Prometheus text on standard input, a JSON string, with Prometheus's own client library."""

import json
import sys

from prometheus_client.parser import text_string_to_metric_families

# Values travel as text, because JSON has no NaN.
families = [
    {
        "name": family.name,
        "type": family.type,
        "samples": [{"name": s.name, "labels": s.labels, "value": str(s.value)} for s in family.samples],
    }
    for family in text_string_to_metric_families(json.load(sys.stdin))
]
json.dump(families, sys.stdout)
