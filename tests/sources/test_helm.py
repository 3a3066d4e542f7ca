"""helm's options, a chart's dependencies, and the cache, with the real helm."""

import os
import shutil
import stat
from pathlib import Path

import pytest

from chaoskube_faults._inputs import Refused
from chaoskube_faults._sources.helm.versions import satisfies
from chaoskube_faults._sources.programs import find_program
from support.repositories import chart, deployment, read_inputs, reasons_in, replicas_in, written

pytestmark = [pytest.mark.tools, pytest.mark.usefixtures("in_repository")]
CHART = [Path("chart")]


def test_a_chart_takes_the_release_namespace_values_and_api_versions(tmp_path):
    optional = '{{ if .Capabilities.APIVersions.Has "example.test/v1" }}\n' + deployment("extra") + "{{ end }}"
    written(tmp_path, chart("chart") | {"chart/templates/extra.yaml": optional, "prod.yaml": {"replicas": 2}})
    options = {"release": "eu", "namespace": "shop", "api_versions": ("example.test/v1",)}
    reading = read_inputs(CHART, [Path("prod.yaml")], set_values=("replicas=3",), **options)
    assert replicas_in(reading) == {"shop/eu-web": 3, "shop/extra": 1}
    web = reading.manifests[-1]
    assert (web.place, web.release.name, web.release.values[0].name) == (
        "chart/templates/web.yaml:2",
        "eu",
        "prod.yaml",
    )


def test_helms_complaint_hides_a_value_of_set(tmp_path):
    written(tmp_path, chart("chart") | {"chart/templates/a.yaml": '{{ fail (print "bad " .Values.word) }}'})
    with pytest.raises(Refused, match=r"bad \*\*\*$"):
        read_inputs(CHART, set_values=("a=b,word=open-sesame",))


def test_dependencies_come_from_the_disk_or_are_named_if_they_are_on(tmp_path):
    elsewhere = "https://user:sesame@charts.example.test"
    needs = [
        {"name": "off", "version": "1.0.0", "repository": elsewhere, "condition": "off.enabled"},
        {"name": "absent", "version": "1.0.0", "repository": elsewhere},
        {"name": "near", "version": "1.x", "repository": "file://../near"},
        {"name": "stored", "version": "2.0.0", "repository": elsewhere, "alias": "cache"},
    ]
    files = chart("chart", dependencies=needs, values={"off": {"enabled": False}, "cache": {"replicas": 4}})
    written(tmp_path, files | chart("near", "near") | chart("store/any", "stored", "2.1.0"))
    before = sorted(Path("chart").rglob("*"))
    reading = read_inputs(CHART, charts=(Path("store"),))
    assert replicas_in(reading) == {"default/web-web": 1, "default/web-near": 1, "default/web-cache": 4}
    ((name, reason),) = reasons_in(reading).items()
    assert (name, "--charts" in reason, "--fetch" in reason, "sesame" in reason) == (
        "chart/charts/absent",
        True,
        True,
        False,
    )
    (cache,) = [one for one in reading.manifests if one.name == "web-cache"]
    assert "version 2.1.0" in cache.assumes[0]
    assert cache.file == "chart/values.yaml"
    assert sorted(Path("chart").rglob("*")) == before


def test_the_cache_is_used_is_private_and_is_never_stale(tmp_path, monkeypatch):
    log, helm = tmp_path / "calls", tmp_path / "bin/helm"
    written(tmp_path, chart("chart") | {"bin/helm": f'#!/bin/sh\necho $1 >> {log}\nexec {find_program("helm")} "$@"\n'})
    helm.chmod(0o755)
    monkeypatch.setenv("PATH", f"{helm.parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    assert replicas_in(read_inputs(CHART)) == replicas_in(read_inputs(CHART)) == {"default/web-web": 1}
    assert log.read_text().count("template") == 1
    (entry,) = (folder := tmp_path / "cache/chaoskube-faults/rendered").iterdir()
    assert [stat.S_IMODE(path.stat().st_mode) for path in (folder, entry)] == [0o700, 0o600]
    entry.write_bytes(entry.read_bytes()[:-20])
    assert replicas_in(read_inputs(CHART)) == {"default/web-web": 1}
    values = Path("chart/values.yaml")
    shutil.copystat(values, log)
    values.write_text(values.read_text().replace("replicas: 1", "replicas: 2"))
    shutil.copystat(log, values)
    assert replicas_in(read_inputs(CHART)) == {"default/web-web": 2}


@pytest.mark.parametrize(
    ("wanted", "inside", "outside"),
    [
        ("1.2.3", "v1.2.3", "1.2.4"),
        ("1.2.3", "1.2.3+build", "1.2.3-rc.1"),
        ("1.x", "1.9.0", "2.0.0"),
        ("1.2.*", "1.2.9", "1.3.0"),
        ("^1.2.3", "1.9.0", "1.2.2"),
        ("^0.2.3", "0.2.9", "0.3.0"),
        ("~1.2.3", "1.2.9", "1.3.0"),
        (">= 1.0.0-alpha, <2", "1.0.0", "2.0.0"),
        (">1.2", "1.3.0", "1.2.9"),
        ("1.0 - 1.4 || 3.x", "3.1.0", "1.5.0"),
    ],
)
def test_a_version_is_compared_with_a_range(wanted, inside, outside):
    assert (satisfies(inside, wanted), satisfies(outside, wanted)) == (True, False)
