"""What a release stored must open in every later one. The samples in tests/formats never change."""

import json
import shutil

import pytest
from click.testing import CliRunner

from chaoskube_faults._cli import main
from faultproxy.registry.chain import Chain
from support.commands import ROOT, results_in, saved

V1 = ROOT / "tests/formats/v1"
JOURNAL = json.loads((V1 / "journal.json").read_text())


def report(folder, journal):
    return CliRunner().invoke(main, ["report", str(saved(folder, journal)), "--report-dir", str(folder)])


def test_a_version_1_journal_is_reported_whole(tmp_path):
    assert report(tmp_path, JOURNAL).exit_code == 1
    assert results_in(tmp_path) == [JOURNAL["chaoskube"]]
    assert "pull queue 20.3s" in (tmp_path / "report.html").read_text()


def test_a_newer_result_is_refused(tmp_path):
    refused = report(tmp_path, JOURNAL | {"chaoskube": {"version": 99}})
    assert (refused.exit_code, "needs a newer" in refused.output) == (2, True)


@pytest.mark.parametrize("original", ["[host]", None])
def test_a_node_with_a_version_1_state_is_restored(tmp_path, original):
    (folder := tmp_path / "a.test").mkdir()
    shutil.copy(V1 / "hosts.toml", folder)
    shutil.copy(V1 / "hosts-state.json", folder / "hosts.toml.chaoskube-faults.json")
    if original:
        (folder / "hosts.toml.chaoskube-faults.original").write_text(original)
    chain = Chain(tmp_path, "a.test", "chaoskube-faults-9f73ebba-1")
    assert [upstream.origin for upstream in chain.upstreams()] == ["https://registry.sandbox.test"]
    assert chain.leave() == []
    assert {file.name: file.read_text() for file in folder.iterdir()} == ({"hosts.toml": original} if original else {})


def test_a_version_1_audit_is_reported_whole_and_a_newer_one_is_refused(tmp_path):
    audit = json.loads((V1 / "audit.json").read_text())
    assert report(tmp_path, audit).exit_code == 1
    assert json.loads((tmp_path / "audit.json").read_text()) == audit
    assert "needs a newer" in report(tmp_path, audit | {"version": 99}).output


def test_a_version_2_audit_keeps_its_environments_apart_beside_one_of_version_1(tmp_path):
    files = [V1 / "audit.json", ROOT / "tests/formats/v2/audit.json"]
    old, new = (json.loads(file.read_text()) for file in files)
    assert report(tmp_path, new).exit_code == 1
    assert json.loads((tmp_path / "audit.json").read_text()) == new
    CliRunner().invoke(main, ["report", *map(str, files), "--report-dir", str(tmp_path)])
    merged = json.loads((tmp_path / "audit.json").read_text())
    assert (merged["version"], merged["findings"]) == (2, old["findings"] + new["findings"])
