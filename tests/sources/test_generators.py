"""Charts and kustomizations, with the real helm and kustomize."""

import shutil
from pathlib import Path

import pytest

from chaoskube_faults._inputs import Refused
from chaoskube_faults._sources import read_inputs
from support.commands import ROOT

pytestmark = pytest.mark.tools

SHOP = ROOT / "examples/shop"


def kustomization(folder, text):
    folder.mkdir()
    (folder / "kustomization.yaml").write_text(text)
    return folder


def test_a_chart_takes_values_as_a_folder_and_as_an_archive(tmp_path):
    archive = Path(shutil.make_archive(tmp_path / "shop", "gztar", SHOP, "chart"))
    for chart in (SHOP / "chart", archive):
        for values, hooks in [([], None), ([SHOP / "pre-stop.yaml"], {"preStop": {"sleep": {"seconds": 5}}})]:
            (web,) = [found for found in read_inputs([chart], values).manifests if found.title == "deployment/web"]
            assert web.containers[0].get("lifecycle") == hooks
            assert web.place == f"{chart}/templates/web.yaml"


def test_helms_complaint_is_passed_on_without_a_secret(tmp_path):
    chart = shutil.copytree(SHOP / "chart", tmp_path / "chart")
    (chart / "templates/check.yaml").write_text('{{ fail (printf "%s is too short" .Values.db.password) }}')
    (tmp_path / "values.yaml").write_text("db: {password: open-sesame}")
    with pytest.raises(Refused, match=r"check\.yaml.*\*\*\* is too short"):
        read_inputs([chart], [tmp_path / "values.yaml"])


def test_an_overlay_is_built_once_and_points_at_its_base(tmp_path):
    base = kustomization(tmp_path / "base", "resources: [map.yaml]")
    (base / "map.yaml").write_text("# settings\napiVersion: v1\nkind: ConfigMap\nmetadata: {name: settings}\n")
    kustomization(tmp_path / "live", "resources: [../base]\nnamePrefix: our-")
    (built,) = read_inputs([tmp_path]).manifests
    assert (built.content["metadata"], built.place) == ({"name": "our-settings"}, f"{base}/map.yaml:2")
    kustomization(tmp_path / "trial", "resources: [../base]\nnamePrefix: our-")
    with pytest.raises(Refused, match="both make configmap/our-settings: name one"):
        read_inputs([tmp_path])


def test_kustomizes_complaint_is_passed_on_without_a_secret(tmp_path):
    folder = kustomization(tmp_path / "app", "secretGenerator: [{name: db, literals: [open-sesame]}]")
    with pytest.raises(Refused, match="kustomize cannot build") as refusal:
        read_inputs([folder])
    assert "open-sesame" not in str(refusal.value)
