"""Fixes for charts are Helm values where a chart has them, and patches where not. Plain helm and kustomize judge."""

import json
import subprocess
from pathlib import Path

import pytest
import yaml

from chaoskube_faults._audit.fleet import Fleet
from chaoskube_faults._audit.predicting import predict
from chaoskube_faults._audit.values.mending import ChartFixes
from chaoskube_faults._sources import ReadOptions, read_environments
from chaoskube_faults._sources.programs import find_program
from support.audits import command
from support.repositories import application, flux_source, git_repository, helm_release, written

pytestmark = [pytest.mark.tools, pytest.mark.usefixtures("in_tmp_path")]
VALUES = Path("fixes/shop.live.values.yaml")
PAUSE = {"preStop": {"sleep": {"seconds": 5}}}


def server(name, replicas="2", container="", pod="", annotations=""):
    """A template with a Deployment and its Service. `container` and `pod` are more lines of those."""
    return f"""
apiVersion: apps/v1
kind: Deployment
metadata: {{name: "{{{{ .Release.Name }}}}-{name}"}}
spec:
  replicas: {replicas}
  selector: {{matchLabels: {{app: {name}}}}}
  template:
    metadata:
      labels: {{app: {name}}}
      annotations: {{ {annotations} }}
    spec:
      {pod}
      containers:
        - name: main
          image: example.test/{name}:1
          readinessProbe: {{tcpSocket: {{port: 80}}}}
          {container}
---
apiVersion: v1
kind: Service
metadata: {{name: {name}}}
spec: {{type: LoadBalancer, selector: {{app: {name}}}, ports: [{{port: 80}}]}}
"""


def budget(name, key):
    return f"""
{{{{- with {key} }}}}
{{{{- if .enabled }}}}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{name: {name}}}
spec:
  {{{{- with .minAvailable }}}}
  minAvailable: {{{{ . }}}}
  {{{{- end }}}}
  {{{{- with .maxUnavailable }}}}
  maxUnavailable: {{{{ . }}}}
  {{{{- end }}}}
  selector: {{matchLabels: {{app: {name}}}}}
{{{{- end }}}}
{{{{- end }}}}
"""


def chart(values, folder="chart", facts=None, **templates):
    about = {"apiVersion": "v2", "name": Path(folder).name, "version": "1.0.0", **(facts or {})}
    files = {f"{folder}/templates/{name}.yaml": text for name, text in templates.items()}
    written(Path(), {f"{folder}/Chart.yaml": about, f"{folder}/values.yaml": values, **files})


def audit(incident, *more, path=("chart", "--release", "live", "-n", "shop"), expect=1):
    """Return the fix of each workload that breaks, by its name."""
    said = command("audit", *path, "--incident", incident, "--fix-dir", "fixes", "--json", *more, expect=expect)
    findings = json.JSONDecoder().raw_decode(said[said.index("{") :])[0]["findings"]
    return {one["workload"].rpartition("-")[2]: one["fix"] for one in findings if one["predicted"] == "breaks"}


def helm(*arguments):
    helm = [find_program("helm"), "template", "live", "chart", "-n", "shop", *map(str, arguments)]
    return subprocess.run(helm, capture_output=True, text=True, check=True).stdout


def kustomized(rendered, **kustomization):
    written(
        Path(), {"built/all.yaml": rendered, "built/kustomization.yaml": {"resources": ["all.yaml"], **kustomization}}
    )
    return subprocess.run(
        [find_program("kustomize"), "build", "built"], capture_output=True, text=True, check=True
    ).stdout


def holds(rendered, *options):
    Path("rendered.yaml").write_text(rendered)
    command("audit", "rendered.yaml", "--fail-on", "low", *options, expect=0)


def spec_in(rendered, kind="Deployment"):
    (found,) = (one for one in yaml.safe_load_all(rendered) if one and one["kind"] == kind)
    return found["spec"]


def container_in(rendered):
    return spec_in(rendered)["template"]["spec"]["containers"][0]


def all_written():
    return "".join(path.read_text() for top in ("fixes", "out") for path in Path(top).rglob("*") if path.is_file())


def test_values_mend_a_subchart_under_each_alias_and_plain_helm_agrees():
    aliases = [{"name": "part", "version": "1.0.0", "alias": alias} for alias in ("cart", "till")]
    chart({"till": {"size": 3, "pdb": {"enabled": True}}}, facts={"dependencies": aliases})
    name = "{{ $.Chart.Name }} "
    chart(
        {"size": 1, "pdb": {"enabled": False, "minAvailable": 1}},
        "chart/charts/part",
        web=server(name, "{{ .Values.size }}").replace(' "}', '"}').replace("}} :1", "}}:1"),
        pdb=budget(name, ".Values.pdb"),
    )
    fixes = audit("node-drain")
    assert fixes.keys() == {"cart"}
    assert (
        fixes["cart"]["values"] == yaml.safe_load(VALUES.read_text()) == {"cart": {"size": 2, "pdb": {"enabled": True}}}
    )
    holds(helm("-f", VALUES), "--incident", "node-drain")


@pytest.mark.parametrize(
    ("defaults", "lines", "expected"),
    [
        ({"hooks": {}}, "lifecycle: {{ toJson .Values.hooks }}", {"hooks": PAUSE}),
        ({"drain": 0}, "{{ if .Values.drain }}\n          lifecycle:\n            preStop:\n"
         "              sleep: {seconds: {{ .Values.drain }} }\n          {{ end }}", {"drain": 5}),
        ({"web": {"port": 80}}, "{{ $web := .Values.web }}\n          lifecycle: {{ toJson $web.lifecycle }} "
         "# {{ $web.port }}", {"web": {"lifecycle": PAUSE}}),
    ],
)  # fmt: skip
def test_a_value_is_found_whatever_its_name_and_form(defaults, lines, expected):
    chart(defaults, web=server("web", container=lines))
    assert audit("rollout")["web"]["values"] == expected
    assert container_in(helm("-f", VALUES))["lifecycle"] == PAUSE


def test_a_second_replica_gets_the_switch_and_the_budget_that_it_needs():
    replicas = "{{ if .Values.many }}{{ .Values.web.replicas }}{{ else }}1{{ end }}"
    demanding = """
{{- if and .Values.many (gt (int .Values.web.replicas) 1) }}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: web}
spec:
  maxUnavailable: {{ required "Set it." .Values.web.maxUnavailable }}
  selector: {matchLabels: {app: web}}
{{- end }}
"""
    chart({"many": False, "web": {"replicas": 1, "maxUnavailable": None}}, web=server("web", replicas), pdb=demanding)
    assert audit("node-drain")["web"]["values"] == {"many": True, "web": {"replicas": 2, "maxUnavailable": 1}}


def test_only_the_limit_that_must_change_is_set():
    rolling = "1\n  strategy:\n    rollingUpdate: {{ toJson .Values.rolling }}"
    chart({"rolling": {"maxUnavailable": 1, "maxSurge": "25%"}}, web=server("web", rolling))
    assert audit("slow-registry")["web"]["values"] == {"rolling": {"maxUnavailable": 0}}


def test_a_budget_that_blocks_gets_its_other_limit_unset():
    defaults = {"pdb": {"enabled": True, "minAvailable": "100%"}}
    chart(defaults, web=server("web"), pdb=budget("web", ".Values.pdb"))
    audit("node-drain")
    assert spec_in(helm("-f", VALUES), "PodDisruptionBudget").keys() == {"maxUnavailable", "selector"}


def test_what_is_random_is_no_change_and_what_else_changes_is_listed():
    random = 'rolled: "{{ randAlphaNum 8 }}", at: "{{ now | unixEpoch }}"'
    others = """
{apiVersion: v1, kind: Secret, metadata: {name: key}, stringData: {key: "{{ randAlphaNum 20 }}" }}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: "m-{{ randAlpha 8 | lower }}" }}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: peers}, data: {count: "{{ .Values.replicas }}" }}
"""
    chart(
        {"replicas": 1, "pdb": {"enabled": True, "maxUnavailable": 1}},
        web=server("web", "{{ .Values.replicas }}", annotations=random),
        cart=server("cart", annotations=random),
        pdb=f"{budget('web', '.Values.pdb')}\n---\n{budget('cart', '.Values.pdb')}",
        others=others,
    )
    fix = audit("node-drain")["web"]
    assert (fix["values"], fix["also_changes"]) == ({"replicas": 2}, ["data.count of configmap/peers"])


def test_a_value_that_changes_another_workload_is_named_and_not_used():
    shared = {"replicas": 1, "pdb": {"enabled": True, "maxUnavailable": 1}}
    chart(
        shared,
        web=server("web", "{{ .Values.replicas }}"),
        cart=server("cart", "{{ add .Values.replicas 2 }}"),
        pdb=f"{budget('web', '.Values.pdb')}\n---\n{budget('cart', '.Values.pdb')}",
    )
    fix = audit("node-drain")["web"]
    assert (fix["values"], VALUES.exists()) == ({}, False)
    assert "spec.replicas of deployment/live-cart would change too" in fix["without_value"][0]


def test_a_shared_value_is_used_if_each_workload_needs_it():
    policy = "imagePullPolicy: {{ .Values.pull }}"
    once = server("cart", "1", policy).replace("  selector:", "  strategy: {type: Recreate}\n  selector:", 1)
    chart({"pull": "Always"}, web=server("web", container=policy), cart=once)
    fixes = audit("registry-outage")
    assert (fixes["web"]["values"], fixes["cart"]) == ({"pull": "IfNotPresent"}, None)
    assert fixes["web"]["also_changes"] == [
        "spec.template.spec.containers[main].imagePullPolicy of deployment/live-cart"
    ]


def test_a_fix_of_values_and_a_patch_is_no_part_of_the_other_fixes():
    web = server("web", "{{ .Values.replicas }}", "lifecycle: {{ toJson .Values.hooks }}")
    chart({"replicas": 1, "hooks": {}}, web=web, cart=server("cart"))
    said = command("audit", "chart", "--release", "live", "--fix-dir", "fixes", "--json", expect=1)
    findings = json.JSONDecoder().raw_decode(said[said.index("{") :])[0]["findings"]
    told = [(one["fix"]["values"], len(one["fix"]["without_value"])) for one in findings if one["fix"]]
    assert told == [({}, 1), ({}, 1), ({"hooks": PAUSE}, 0), ({"replicas": 2}, 1)]
    holds(kustomized(helm("-f", "fixes/default.live.values.yaml"), components=["../fixes/default.live.patches"]))


def test_what_a_proof_gets_is_the_rendering_with_its_patches():
    lines = 'env: [{name: PEERS, value: "{{ .Values.replicas }}"}]'
    chart({"replicas": 1}, web=server("web", "{{ .Values.replicas }}", lines))
    paths, options = [Path("chart")], ReadOptions()
    fleet = Fleet.of(read_environments(paths, options)[0])
    predicted = predict(fleet, fleet.workloads, ["rollout", "node-drain"])
    (web,) = ChartFixes(Path("fixes"), paths, options).mend(fleet, predicted).workloads
    container = web.pod.containers[0].raw
    assert (container["env"][0]["value"], container["lifecycle"], len(web.budgets)) == ("2", PAUSE, 1)


def test_without_a_value_the_patch_works_through_kustomize_and_so_does_the_whole_component():
    chart({"replicas": 1}, web=server("web", "{{ .Values.replicas }}"))
    fix = audit("rollout", "--incident", "node-drain")["web"]
    assert fix["values"] == {"replicas": 2}
    assert "templates/web.yaml" in fix["without_value"][0]
    built = kustomized(helm("-f", VALUES), components=["../fixes/shop.live.patches"])
    assert "replicas" not in Path("fixes/shop.live.patches/kustomization.yaml").read_text()
    holds(built, "-n", "shop")

    command("audit", "chart", "--release", "live", "--fix-dir", "plain", expect=1)
    holds(kustomized(helm(), components=["../plain"]))


def test_a_helm_release_gets_values_and_a_post_renderer_that_comes_after_its_own():
    chart(
        {"replicas": 1, "hooks": {}},
        web=server("web", "{{ .Values.replicas }}", "lifecycle: {{ toJson .Values.hooks }}"),
    )
    own = [{"target": {"kind": "Deployment"}, "patch": "- {op: replace, path: /spec/replicas, value: 1}"}]
    release = helm_release("live", postRenderers=[{"kustomize": {"patches": own}}])
    source = flux_source("GitRepository", "flux-system", "https://git.example.test/ops")
    written(git_repository(Path(), source["spec"]["url"]), {"cluster/all.yaml": [source, release]})
    audit("rollout", "--incident", "node-drain", path=["cluster"])

    assert yaml.safe_load(VALUES.read_text()) == {"hooks": PAUSE}  # its post-renderer would undo `replicas`
    patches = Path("fixes/shop.live.patches")
    release["spec"]["values"] = yaml.safe_load(VALUES.read_text())
    release["spec"]["postRenderers"] += yaml.safe_load((patches / "post-renderers.yaml").read_text())["postRenderers"]
    (new,) = (yaml.safe_load(path.read_text()) for path in patches.glob("*budget*"))
    written(Path(), {"cluster/all.yaml": [source, release, new]})
    command("audit", "cluster", expect=0)


def test_a_parameter_that_would_win_is_named_without_its_value():
    defaults = {"replicas": 3, "pdb": {"enabled": True, "maxUnavailable": 1}}
    chart(defaults, web=server("web", "{{ .Values.replicas }}"), pdb=budget("web", ".Values.pdb"))
    parameters = [{"name": "replicas", "value": "1"}, {"name": "password", "value": "hunter22"}]
    app = application("live", {"path": "chart", "helm": {"parameters": parameters}})
    written(git_repository(Path(), app["spec"]["source"]["repoURL"]), {"cluster/app.yaml": app})
    fix = audit("node-drain", "--report-dir", "out", path=["cluster"])["web"]
    assert fix["values"] == {"replicas": 2}
    assert "Take replicas out of the parameters of application/live" in fix["to_apply"]
    assert "hunter22" not in all_written()


def test_a_users_list_is_neither_replaced_nor_copied():
    extra = "{{ range .Values.extraObjects }}\n---\n{{ toYaml . }}\n{{ end }}"
    chart({"extraObjects": []}, web=server("web"), extra=extra)
    secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "key"}, "stringData": {"key": "hunter22"}}
    written(Path(), {"mine.yaml": {"extraObjects": [secret]}})
    assert audit("node-drain", "--values", "mine.yaml", "--report-dir", "out")["web"]["values"] == {}
    assert "hunter22" not in all_written()
    audit("node-drain")
    assert spec_in(helm("-f", VALUES), "PodDisruptionBudget")["maxUnavailable"] == 1


def test_a_value_that_would_drop_the_charts_own_hook_is_not_used():
    own = '{{ toJson (.Values.hooks | default (dict "postStart" (dict "sleep" (dict "seconds" 1)))) }}'
    chart({"hooks": {}}, web=server("web", container=f"lifecycle: {own}"))
    fix = audit("rollout")["web"]
    assert fix["values"] == {}
    assert "lifecycle.postStart of deployment/live-web would be lost" in fix["without_value"][0]


def test_no_budget_is_switched_on_for_one_pod_that_only_a_patch_can_double():
    chart({"pdb": {"enabled": False, "minAvailable": 1}}, web=server("web", "1"), pdb=budget("web", ".Values.pdb"))
    assert audit("node-drain")["web"]["values"] == {}
    holds(kustomized(helm(), components=["../fixes/shop.live.patches"]), "-n", "shop", "--incident", "node-drain")


def test_a_hook_gets_no_post_renderer_since_helm_shows_it_none():
    hooked = server("web").replace('-web"}', '-web", annotations: {helm.sh/hook: pre-install}}')
    chart({}, web=hooked)
    source = flux_source("GitRepository", "flux-system", "https://git.example.test/ops")
    written(git_repository(Path(), source["spec"]["url"]), {"cluster/all.yaml": [source, helm_release("live")]})
    assert "templates/web.yaml" in audit("rollout", "--fail-on", "low", path=["cluster"])["web"]["to_apply"]
    assert not Path("fixes/shop.live.patches").exists()


def test_a_probe_that_holds_a_secret_is_not_copied():
    probe = 'livenessProbe: {exec: {command: [check, "{{ .Values.word }}"]}}'
    chart({"word": ""}, web=server("web", container=probe))
    written(
        Path(), {"chaoskube-faults.yaml": {"version": 1, "workloads": {"deployment/live-web": {"starts-in": "90s"}}}}
    )
    assert "startup probe" in audit("rollout")["web"]["summary"]
    audit("rollout", "--set", "word=hunter22", "--report-dir", "out")
    assert "hunter22" not in all_written()


def test_a_value_that_the_schema_refuses_is_not_offered():
    chart({"replicas": 1}, web=server("web", "{{ .Values.replicas }}"))
    Path("chart/values.schema.json").write_text(json.dumps({"properties": {"replicas": {"maximum": 1}}}))
    assert audit("node-drain")["web"]["values"] == {}


def test_a_file_of_values_is_never_changed_and_the_terminal_shows_them():
    chart({"hooks": {}}, web=server("web", container="lifecycle: {{ toJson .Values.hooks }}"))
    arguments = ["audit", "chart", "--release", "live", "-n", "shop", "--incident", "rollout", "--fix-dir", "fixes"]
    assert "for the fix: {hooks: {preStop: {sleep: {seconds: 5}}}}" in command(*arguments, expect=1)
    assert "was kept" not in command(*arguments, expect=1)
    VALUES.write_text(edited := VALUES.read_text().replace("seconds: 5", "seconds: 20"))
    assert "shop.live.values.2.yaml" in command(*arguments, expect=1)
    command(*arguments, "--values", VALUES, expect=0)
    assert VALUES.read_text() == edited


@pytest.mark.thorough
@pytest.mark.own_sandbox
@pytest.mark.timeout(900)
def test_a_proof_replays_the_values():
    hook = "lifecycle: {{ toJson .Values.hooks }}"
    chart({"hooks": {}}, web=server("web", container=hook))
    fix = audit("rollout", "--prove")["web"]
    assert (fix["values"], fix["verified"]) == ({"hooks": PAUSE}, True), fix["doubt"]
