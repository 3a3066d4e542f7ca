"""What an audit writes, in a real browser and in the real kustomize."""

import html
import json
import re

import pytest

from support.commands import ROOT, cli, saved
from support.fleets import budget, random_fleet, saved_fleet, workload
from support.tools import run_chromium

pytestmark = pytest.mark.tools

HOSTILE = '"><img src=x onerror=alert(1)></title><script>1</script>'
INSPECTOR = """<iframe src="report.html" width=1200 height=900></iframe><pre></pre><script>
onload = () => {
  const view = frames[0], page = view.document, all = (selector) => [...page.querySelectorAll(selector)];
  const open = () => all(".finding").filter((finding) => finding.checkVisibility());
  const found = {atFirst: open().length, foreign: all("script, img, link, iframe").length};
  found.cells = all(".grid a").map((cell) => {
    cell.click();
    return open().map((finding) => ({text: finding.innerText, plots: finding.querySelectorAll("svg").length}));
  });
  found.tooWide = page.documentElement.scrollWidth > view.innerWidth;
  document.querySelector("pre").textContent = JSON.stringify(found);
};
</script>"""


def test_each_cell_opens_its_own_evidence_timeline_and_patch(tmp_path):
    audit = json.loads((ROOT / "tests/formats/v1/audit.json").read_text())
    for finding in audit["findings"]:
        finding["evidence"]["cause"] += HOSTILE
    cli("report", saved(tmp_path, audit), "--report-dir", tmp_path, expect=1)
    (tmp_path / "inspector.html").write_text(INSPECTOR)

    dom = run_chromium(tmp_path, "--allow-file-access-from-files", "--dump-dom", tmp_path / "inspector.html")

    page = json.loads(html.unescape(re.search("<pre>(.+)</pre>", dom)[1]))
    assert (page["atFirst"], page["foreign"], page["tooWide"]) == (0, 0, False)
    assert len(page["cells"]) == len(audit["findings"])
    assert all(len(opened) == 1 and HOSTILE in opened[0]["text"] for opened in page["cells"])
    (recreated,) = [opened for (opened,) in page["cells"] if "deployment/recreated" in opened["text"]]
    assert (recreated["plots"], "Replayed fix" in recreated["text"], "maxSurge: 1\n" in recreated["text"]) == (
        1,
        True,
        True,
    )


def test_kustomize_applies_the_fixes_and_then_only_findings_without_one_remain(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def broken(path, *arguments):
        cli("audit", path, "--report-dir", tmp_path / "out", *arguments, expect=1)
        findings = json.loads((tmp_path / "out/audit.json").read_text())["findings"]
        return {(found["workload"], found["incident"]): found for found in findings if found["predicted"] == "breaks"}

    (overlay := tmp_path / "overlay").mkdir()
    quoted = [workload(replicas=2), budget(maxUnavailable="0%")]
    before = broken(saved_fleet(overlay, [*random_fleet(20), *quoted]), "--fix-dir", tmp_path / "fixes")
    (overlay / "kustomization.yaml").write_text("resources: [fleet.yaml]\ncomponents: [../fixes]")

    unmended = {key for key, found in before.items() if not found["fix"]}
    assert broken(overlay).keys() <= unmended
    assert len(before) - len(unmended) > 15
