"""Renders a folder of charts with helm alone, each with its default values and in a namespace of its own."""

import itertools
import subprocess

import yaml

from chaoskube_faults._kube.kinds import known_kind
from chaoskube_faults._sources.programs import find_program

_CHARTS_IN_AN_INPUT = 11


def _rendered(chart):
    name = chart.name
    command = [find_program("helm"), "template", name, chart, "--namespace", name, "--kube-version", "1.34.0"]
    output = subprocess.run([*command, "--skip-tests"], check=True, capture_output=True).stdout
    for item in filter(None, yaml.load_all(output, yaml.CSafeLoader)):
        if (served := known_kind(item)) and item["kind"] != "CustomResourceDefinition":
            if served.namespaced:
                item["metadata"].setdefault("namespace", name)
            yield item


def chart_inputs(folder):
    charts = sorted(path.parent for path in folder.glob("*/Chart.yaml"))
    return {
        f"charts-{number}": [item for chart in some for item in _rendered(chart)]
        for number, some in enumerate(itertools.batched(charts, _CHARTS_IN_AN_INPUT))
    }
