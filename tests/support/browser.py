"""Looks at a report.html in a real browser."""

import html
import json
import re

from .tools import run_chromium

HOSTILE = '"><img src=x onerror=alert(1)></title><script>1</script>'
WIDE, NARROW = (1400, 900), (390, 844)

# A report allows no script but its own, so this page holds it in a frame and measures it from outside.
_INSPECTOR = """<iframe src="report.html" style="border: 0" ATTRIBUTES></iframe><pre></pre><script>
onload = async () => {
  const view = frames[0], page = view.document, all = (selector) => [...page.querySelectorAll(selector)];
  const shown = (selector) => all(selector).filter((element) => element.checkVisibility());
  const box = (element) => element.getBoundingClientRect();
  const onFirstScreen = (selector) => shown(selector).filter((element) => box(element).bottom <= view.innerHeight);
  const texts = (elements) => elements.map((element) => element.innerText);
  const isTooWide = () => page.documentElement.scrollWidth > page.documentElement.clientWidth;
  const found = await (async () => { SCRIPT })().catch((error) => ({error: error.stack}));
  document.querySelector("pre").textContent = JSON.stringify(found);
};
</script>"""


def inspect_report(folder, script, size=WIDE, *, scheme="light", allows_scripts=True):
    """Returns what `script`, the body of a function, returns. It may use the names that `_INSPECTOR` defines."""
    attributes = f"width={size[0]} height={size[1]}" + ("" if allows_scripts else " sandbox=allow-same-origin")
    (inspector := folder / "inspector.html").write_text(
        _INSPECTOR.replace("ATTRIBUTES", attributes).replace("SCRIPT", script)
    )
    flags = [f"--blink-settings=preferredColorScheme={int(scheme == 'light')}", "--allow-file-access-from-files"]
    dom = run_chromium(folder, *flags, "--virtual-time-budget=5000", "--dump-dom", inspector)
    found = json.loads(html.unescape(re.search("<pre>(.+)</pre>", dom)[1]))
    assert "error" not in found, found["error"]
    return found
