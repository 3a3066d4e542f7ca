"""Charts and kustomizations, with the real helm and kustomize."""

import json
import shutil
from pathlib import Path

import pytest

from chaoskube_faults._inputs import Refused
from support.commands import ROOT
from support.repositories import read_inputs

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
            assert web.file == f"{chart}/templates/web.yaml"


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


SECRET = "apiVersion: v1\nkind: Secret\nmetadata: {name: db}\nstringData: {password: %s}\n"


@pytest.mark.parametrize(
    ("settings", "resource", "cause"),
    [
        ("secretGenerator: [{name: db, literals: [open-sesame]}]", "", "literal source"),
        ("resources: [a.yaml]", SECRET % "*open-sesame ", "unknown anchor.*a.yaml"),
        ("resources: [a.yaml]", SECRET % "!!int open-sesame", "cannot decode"),
        ("resources: [a.yaml]", SECRET % "a" + SECRET % "open-sesame", '"apiVersion" already defined at line 1'),
        ("resources: [a.yaml]\npatches: [{patch: 'a: open-sesame'}]", SECRET % "a", "unable to parse SM or JSON patch"),
        ("resources: [a.yaml, a.yaml]", SECRET % "open-sesame", r"already registered id: Secret\.v1/db"),
    ],
)
def test_kustomizes_complaint_is_passed_on_without_a_secret(tmp_path, settings, resource, cause):
    (kustomization(tmp_path / "app", settings) / "a.yaml").write_text(resource)
    with pytest.raises(Refused, match=f"kustomize cannot build.*{cause}") as refusal:
        read_inputs([tmp_path / "app"])
    assert "sesame" not in str(refusal.value)


def chart_in(folder, template, name="app"):
    (folder / "templates").mkdir(parents=True)
    (folder / "Chart.yaml").write_text(f"apiVersion: v2\nname: {name}\nversion: 1.0.0\n")
    (folder / "templates/a.yaml").write_text(template)
    return folder


@pytest.mark.parametrize("values_file", ["values.yaml", "app/values.yaml"])
@pytest.mark.parametrize(
    ("template", "value", "cause"),
    [
        ("tpl .Values.config .", 'word = "open-sesame"\nhost = {{ .Values.db.host }}', r"<\.Values\.db\.host>: nil"),
        ("tpl .Values.config .", "word = {{ sesame }}", "not defined"),
        ("range .Values.config }}{{ end", "open sesame", "range can't iterate"),
        (".Values.config", "*open-sesame", "unknown anchor"),
        ('fail (print "bad " (b64enc .Values.config))', "open-sesame", r"bad \*\*\*$"),
        ('fail (print "bad " (toJson .Values))', 'a\n<open-sesame> "b"', "bad"),
        ('required "mode is required" .Values.mode', "required", "mode is required"),
    ],
)
def test_helms_complaint_keeps_its_cause_and_no_value(tmp_path, template, value, cause, values_file):
    chart = chart_in(tmp_path / "app", f"a: {{{{ {template} }}}}")
    (tmp_path / values_file).write_text(json.dumps({"config": value, "key": "templates"}))
    with pytest.raises(Refused, match=rf"templates/a\.yaml.*{cause}") as refusal:
        read_inputs([chart], list(tmp_path.glob("values.yaml")))
    assert "sesame" not in str(refusal.value)


SEES = """apiVersion: v1
kind: ConfigMap
metadata: {name: {{ .Chart.Name }}}
data:
  versions: {{ toJson .Capabilities.APIVersions | quote }}
  has: "{{ .Capabilities.APIVersions.Has "policy/v1/PodDisruptionBudget" }} {{ .Capabilities.KubeVersion.Minor }}"
  release: {{ .Capabilities.KubeVersion.GitVersion | trunc 5 }}
{{- if .Capabilities.APIVersions.Has "policy/v1beta1" }}
---
apiVersion: policy/v1beta1
kind: PodSecurityPolicy
metadata: {name: {{ .Chart.Name }}}
{{- end }}
"""
WIDGETS = """apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.example.test}
spec: {group: example.test, names: {kind: Widget}, versions: [{name: v1, served: true}, {name: v2, served: false}]}
"""


@pytest.mark.parametrize("minor", [30, 34])
def test_a_chart_and_its_subchart_see_the_api_versions_that_helm_install_would(tmp_path, minor):
    chart = chart_in(tmp_path / "app", SEES)
    chart_in(chart / "charts/inner", SEES, "inner")
    (chart / "crds").mkdir()
    (chart / "crds/widgets.yaml").write_text(WIDGETS)
    definition, *maps = read_inputs([chart], kubernetes=f"1.{minor}").manifests
    assert (definition.file, len(maps)) == (f"{chart}/crds/widgets.yaml", 2)
    for data in (found.content["data"] for found in maps):
        seen = set(json.loads(data["versions"]))
        assert (data["has"], data["release"]) == (f"true {minor}", f"v1.{minor}")
        assert {"v1", "apps/v1/Deployment", "example.test/v1", "example.test/v1/Widget"} <= seen
        assert not seen & {"policy/v1beta1", "extensions/v1beta1", "example.test/v2"}
        assert ("flowcontrol.apiserver.k8s.io/v1beta3" in seen) == (minor == 30)
        assert ("resource.k8s.io/v1/DeviceClass" in seen) == (minor == 34)


def test_a_chart_that_fails_is_named_and_the_rest_of_its_folder_is_read(tmp_path):
    chart_in(tmp_path / "broken", '{{ fail "give a host" }}')
    chart_in(tmp_path / "sound", SEES)
    kustomization(tmp_path / "fixes", "kind: Component\npatches: [{path: absent.yaml}]")
    reading = read_inputs([tmp_path])
    assert [found.title for found in reading.manifests] == ["configmap/app"]
    assert [(found.name, "give a host" in found.reason) for found in reading.omissions] == [
        (f"{tmp_path}/broken", True)
    ]
    assert "component" in reading.skipped[0]


def test_a_template_that_runs_two_objects_together_is_refused(tmp_path):
    with pytest.raises(Refused, match=r"templates/a\.yaml.*Is a --- missing"):
        read_inputs([chart_in(tmp_path / "app", SECRET % "a" + SECRET % "b")])


def test_a_base_is_left_out_only_if_something_else_builds_it(tmp_path):
    (kustomization(tmp_path / "base", "resources: [a.yaml]") / "a.yaml").write_text(SECRET % "a")
    kustomization(tmp_path / "unused", "kind: Component\nresources: [../base]")
    kustomization(tmp_path / "hen", "resources: [../egg]")
    kustomization(tmp_path / "egg", "resources: [../hen]")
    reading = read_inputs([tmp_path])
    assert [found.title for found in reading.manifests] == ["secret/db"]
    assert [Path(found.name).name for found in reading.omissions] == ["egg"]
    assert "includes itself, through hen" in reading.omissions[0].reason
