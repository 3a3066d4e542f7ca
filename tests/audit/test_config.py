"""`chaoskube-faults.yaml` makes a bare `audit` do what a command line would, and no more than a repository may ask."""

import json
from pathlib import Path

import pytest
import yaml

from chaoskube_faults._audit.config import read_config
from support.audits import command
from support.fleets import service, workload

FILE = Path("chaoskube-faults.yaml")


@pytest.fixture(autouse=True)
def repository(tmp_path, monkeypatch):
    for folder in (".git", "k8s", "other"):
        (tmp_path / "repo" / folder).mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "repo")
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "no-kubeconfig"))
    Path("k8s/web.yaml").write_text(yaml.safe_dump_all([workload(), service()]))
    Path("other/api.yaml").write_text(yaml.safe_dump(workload("api")))


def judged(*arguments, expect=1):
    findings = json.loads(command("audit", "--json", *arguments, expect=expect))["findings"]
    return {(finding["file"], finding["incident"]) for finding in findings}


def test_a_bare_audit_follows_the_file_and_the_command_line_wins():
    FILE.write_text("version: 1\npaths: [k8s]\nincidents: [rollout]\n")
    assert judged() == {("k8s/web.yaml", "rollout")}
    assert "Using the options in chaoskube-faults.yaml." in command("audit", expect=1)
    assert judged("other", "--incident", "node-drain") == {("other/api.yaml", "node-drain")}


def test_paths_are_relative_to_the_file():
    Path("ci").mkdir()
    Path("ci/gate.yaml").write_text("paths: ../k8s\nincidents: rollout\nreport-dir: out\n")
    assert command("audit", "--config", "ci/gate.yaml", expect=1).endswith("Report: ci/out/report.html\n")
    assert json.loads(Path("ci/out/audit.json").read_text())["findings"][0]["file"] == "k8s/web.yaml"


def test_a_namespace_in_the_file_reads_the_folder_and_no_cluster():
    FILE.write_text("namespace: shop\nincidents: [node-drain]\n")
    assert judged() == {("k8s/web.yaml", "node-drain"), ("other/api.yaml", "node-drain")}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_it_is_read_as_people_save_it(encoding):
    text = "---\r\nversion: '1'\r\nkubernetes: 1.30\r\npaths: ./k8s/ \r\nexclude:\r\nrelease: 2024\r\nset: a=1.10\r\n"
    FILE.write_bytes(text.encode(encoding))
    config = read_config(FILE)
    assert (config.kubernetes, config.paths, config.exclude, config.release) == ("1.30", (Path("k8s"),), (), "2024")
    assert config.overridden_by({"set_values": ("a=2",)}).set_values == ("a=1.10", "a=2")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("exlude: [x]", "there is no key 'exlude': did you mean exclude?"),
        ("api_versions: [x]", "did you mean api-versions?"),
        ("incidents: [rolout]", "did you mean rollout?"),
        ("version: 2\nnew: 1", "needs a newer chaoskube-faults"),
        ("- k8s", "one mapping"),
        ("paths: [[k8s]]", "paths.0 must be a path"),
        ("set: {password: hunter22}", "set must be a list, such as"),
        ("set: [hunter22]", "--set number 1 is not KEY=VALUE"),
        ("fetch: true", "Give --fetch on the command line"),
        ("all-namespaces: true", "Give --all-namespaces on the command line"),
        ("paths: ['-']", "only on the command line"),
        ("paths: [..]", "paths: .. leads outside"),
        ("values: [link/values.yaml]", "leads outside"),
        ("charts: [../charts]", "leads outside"),
        ("baseline: ../baseline.yaml", "leads outside"),
        ("report-dir: link/out", "leads outside"),
        ("fix-dir: .git/hooks", "leads outside"),
        ("experiment-dir: k8s/../../out", "leads outside"),
    ],
)
def test_a_wrong_file_is_refused_by_its_key(tmp_path, text, message):
    Path("link").symlink_to(tmp_path)
    FILE.write_text(text)
    said = command("audit", expect=2)
    assert message in said
    assert "hunter22" not in said
    assert [path.name for path in tmp_path.iterdir()] == ["repo"]


def test_without_git_the_current_folder_is_the_limit(monkeypatch):
    monkeypatch.chdir("other")
    FILE.write_text("paths: [../k8s]\nincidents: [rollout]")
    assert judged() == {("../k8s/web.yaml", "rollout")}
    Path("../.git").rmdir()
    assert "leads outside" in command("audit", expect=2)


def test_a_link_to_a_file_elsewhere_is_read_only_if_it_is_named(tmp_path):
    (tmp_path / "elsewhere.yaml").write_text("incidents: [rollout]")
    FILE.symlink_to(tmp_path / "elsewhere.yaml")
    assert "is a link that leads outside" in command("audit", "k8s", expect=2)
    assert judged("k8s", "--config", tmp_path / "elsewhere.yaml") == {("k8s/web.yaml", "rollout")}


@pytest.mark.parametrize(("more", "arguments"), [("exlude: [x]", []), ("", ["--no-such-option"])])
def test_a_refusal_withdraws_the_reports_in_the_files_folder(more, arguments):
    FILE.write_text("paths: [k8s]\nreport-dir: out\n")
    command("audit", expect=1)
    FILE.write_text(FILE.read_text() + more)
    command("audit", *arguments, expect=2)
    assert not Path("out/junit.xml").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["audit", "k8s", "-n", "a", "-n", "b"], "give it once"),
        (["audit", "k8s", "--no-reuse"], "--no-reuse needs --prove"),
        (["audit", "k8s", "-n", "Shop"], "lower-case"),
        (["audit", "k8s", "--release", ""], "--release is empty"),
        (["audit", "k8s", "--charts", "absent"], "no such folder"),
        (["audit", "-n", "shop", "--set", "a=b"], "give the path too"),
        (["audit", "--context", "prod"], "with -n or -A"),
        (["sandbox", "exec", "--release", "shop", "--", "true"], "are for --apply"),
    ],
)
def test_options_that_cannot_be_followed_are_refused(arguments, message):
    assert message in command(*arguments, expect=2)


@pytest.mark.tools
def test_helms_options_come_from_the_file_and_a_secret_from_the_command_line_stays_hidden():
    Path("chart/templates").mkdir(parents=True)
    Path("chart/Chart.yaml").write_text("{apiVersion: v2, name: shop, version: 1.0.0}")
    web = workload("NAME", None, replicas="COUNT", container={"env": [{"name": "KEY", "value": "SECRET"}]})
    text = yaml.safe_dump(web).replace("NAME", "{{ .Release.Name }}").replace("COUNT", "{{ .Values.count }}")
    needs = '{{ if not (.Capabilities.APIVersions.Has "example.test/v1") }}{{ fail .Values.key }}{{ end }}\n'
    Path("chart/templates/web.yaml").write_text(needs + text.replace("SECRET", "{{ .Values.key }}"))
    FILE.write_text("{paths: chart, release: till, namespace: store, set: [count=1], api-versions: [example.test/v1]}")

    said = command("audit", "--set", "key=hunter22", "--report-dir", "out", "--fix-dir", "fixes", expect=1)
    assert "store/deployment/till breaks during a node drain (medium severity)\n  Why (one-replica)" in said
    said += command("audit", "--set", "key=hunter22", "--api-versions", "other.test/v1", expect=2)
    written = [path for folder in ("out", "fixes") for path in Path(folder).rglob("*") if path.is_file()]
    assert "hunter22" not in said + "".join(path.read_text() for path in written)
    assert "(one-replica)" not in command("audit", "--set", "count=2,key=hunter22", expect=1)
