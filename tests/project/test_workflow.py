import re

import yaml

from support.docs import code_blocks


def test_each_archive_that_a_job_loads_was_saved_where_there_is_docker():
    _, github, _, gitlab = [yaml.safe_load(text) for page, text in code_blocks("yaml") if page == "ci.md"]
    (job,) = github["jobs"].values()
    assert "container" not in job
    commands = " ".join(step.get("run") or step["with"].get("arguments", "") for step in job["steps"])
    assert re.search(r"(?s)docker save --output (\S+) .*--load \1 ", commands)

    (archive,) = re.findall(r"--load (\S+)", " ".join(gitlab["chaos"]["script"]))
    (builder,) = map(gitlab.get, gitlab["chaos"]["needs"])
    assert builder["image"].startswith("docker:")
    assert f"docker save --output {archive} " in " ".join(builder["script"])
    assert archive in builder["artifacts"]["paths"]
