"""report.html in a real browser."""

import html
import json
import re

import pytest

from chaoskube_faults._runs.reports import write_reports
from chaoskube_faults._runs.reports.folder import ReportFolder
from support.journals import deviation
from support.tools import run_chromium

pytestmark = pytest.mark.tools

HOSTILE = '"><img src=x onerror=alert(1)></title><script>1</script>'
# The report allows no script, so this page measures it from outside.
INSPECTOR = """<iframe src="report.html" width=1200 height=900></iframe><pre></pre><script>
onload = () => {
  const view = frames[0], page = view.document, all = (selector) => [...page.querySelectorAll(selector)];
  const shown = () => all(".lane").filter((lane) => lane.checkVisibility()).length;
  const found = {heading: all("h1")[0].innerText, shown: shown(), height: page.body.scrollHeight};
  all("details").forEach((details) => details.open = true);
  const style = view.getComputedStyle(page.body), box = (element) => element.getBoundingClientRect();
  document.querySelector("pre").textContent = JSON.stringify({...found, unfolded: shown(),
    colors: [style.color, style.backgroundColor], foreign: all("script, img, link, iframe").length,
    tooWide: page.documentElement.scrollWidth > view.innerWidth,
    strayBars: all(".track i").filter((bar) => box(bar).right > box(bar.parentNode).right + 2).length});
};
</script>"""


def brightness(color):
    return sum(map(int, re.findall(r"\d+", color))) / 765


@pytest.mark.parametrize("scheme", ["dark", "light"])
def test_500_pods_stay_readable_and_names_stay_text(tmp_path, scheme):
    write_reports(ReportFolder(tmp_path), [deviation(500, HOSTILE)])
    (tmp_path / "inspector.html").write_text(INSPECTOR)
    preference = f"--blink-settings=preferredColorScheme={int(scheme == 'light')}"
    dom = run_chromium(
        tmp_path, preference, "--allow-file-access-from-files", "--dump-dom", tmp_path / "inspector.html"
    )
    page = json.loads(html.unescape(re.search("<pre>(.+)</pre>", dom)[1]))

    assert page["heading"] == f"Deviated: {HOSTILE}"
    assert (page["foreign"], page["tooWide"], page["strayBars"]) == (0, False, 0)
    assert (page["shown"], page["unfolded"]) == (42, 502)  # with the axis and the fault
    assert page["height"] < 2000
    text, background = map(brightness, page["colors"])
    assert (background - text) * (1 if scheme == "light" else -1) > 0.7
