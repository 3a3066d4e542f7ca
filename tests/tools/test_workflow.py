import re

import yaml

from support.docs import code_blocks
from support.tools import run_actionlint


def test_the_documented_github_workflow_passes_actionlint(tmp_path):
    (workflow,) = [text for _, text in code_blocks("yaml") if "runs-on:" in text]
    (tmp_path / "chaos.yml").write_text(workflow)
    checked = run_actionlint(tmp_path / "chaos.yml")
    assert (checked.returncode, checked.stdout) == (0, "")


def test_each_archive_that_a_job_loads_was_saved_where_there_is_docker():
    github, gitlab = [yaml.safe_load(text) for page, text in code_blocks("yaml") if page == "ci.md"]
    (job,) = github["jobs"].values()
    assert "container" not in job
    assert re.search(r"(?s)docker save --output (\S+) .*--load \1 ", " ".join(s.get("run", "") for s in job["steps"]))

    (archive,) = re.findall(r"--load (\S+)", " ".join(gitlab["chaos"]["script"]))
    (builder,) = map(gitlab.get, gitlab["chaos"]["needs"])
    assert builder["image"].startswith("docker:")
    assert f"docker save --output {archive} " in " ".join(builder["script"])
    assert archive in builder["artifacts"]["paths"]
