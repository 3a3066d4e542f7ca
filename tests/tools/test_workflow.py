from support.docs import code_blocks
from support.tools import run_actionlint


def test_the_documented_github_workflow_passes_actionlint(tmp_path):
    (workflow,) = [text for _, text in code_blocks("yaml") if "runs-on:" in text]
    (tmp_path / "chaos.yml").write_text(workflow)
    checked = run_actionlint(tmp_path / "chaos.yml")
    assert (checked.returncode, checked.stdout) == (0, "")
