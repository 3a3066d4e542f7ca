import importlib
import json
import re
import runpy
import shlex
import tomllib

import click
import pytest
import yaml
from click.testing import CliRunner

from chaoskube_faults._cli import main
from chaoskube_faults._runs.experiment import Experiment
from chaoskube_faults._runs.experiment_files import shipped_experiments
from support.commands import ROOT, experiment, saved
from support.docs import PAGES, code_blocks

EXAMPLES = [(page, json.loads(text)) for page, text in code_blocks("json")]
EXAMPLES += [(page, found) for page, text in code_blocks("yaml") if "method" in (found := yaml.safe_load(text))]


def test_the_reference_is_current(capsys):
    runpy.run_path(str(ROOT / "scripts/reference.py"), run_name="__main__")
    assert capsys.readouterr().out == (ROOT / "docs/reference.md").read_text(), "run `make reference`"


@pytest.mark.parametrize(("page", "example"), EXAMPLES, ids=[page for page, _ in EXAMPLES])
def test_an_example_is_a_valid_experiment_or_activity(tmp_path, page, example):
    whole = example if "method" in example else experiment(example, hypothesis=[])
    steps = Experiment.read(saved(tmp_path, whole)).check()
    assert any(step.definition for step in steps)


def test_documented_commands_and_flags_exist():
    scripts = "\n".join(text for language in ("sh", "console", "yaml") for _, text in code_blocks(language))
    commands = re.findall(
        r"(?:^[ $]*|- |run: |\$\(|-- )chaoskube-faults ([^#|>)\n]+)", scripts.replace("\\\n", ""), re.M
    )
    assert len(commands) > 20
    for words in map(shlex.split, commands):
        command = main
        while isinstance(command, click.Group):
            command = command.commands[words.pop(0)]
        own = words[: words.index("--")] if "--" in words else words
        assert {word for word in own if word.startswith("-")} <= {flag for p in command.params for flag in p.opts}


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / (file or page.name)
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.+)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings]


def test_the_index_lists_every_page():
    listed = set(re.findall(r"^\| \[.+?\]\(([\w-]+\.md)\)", (ROOT / "docs/README.md").read_text(), re.MULTILINE))
    assert listed == {page.name for page in ROOT.glob("docs/*.md")} - {"README.md"}


def test_the_pages_that_the_source_names_exist():
    folders = ("chaoskube_faults", "proxies", "benchmarks", "examples")
    files = [file for folder in folders for file in (ROOT / folder).rglob("*") if file.suffix in (".py", ".yaml")]
    named = {(page, file) for file in files for page in re.findall(r"\bdocs/[\w-]+\.md", file.read_text())}
    assert named
    assert [(page, file) for page, file in named if not (ROOT / page).exists()] == []


def test_the_messages_that_troubleshooting_quotes_are_in_the_source():
    source = "".join(file.read_text() for file in (ROOT / "chaoskube_faults").rglob("*.py"))
    joined = re.sub(r'"\s+f?"', "", source)  # a message may be written over several lines
    cells = re.findall(r"^\| (.+?) \|", (ROOT / "docs/troubleshooting.md").read_text(), re.MULTILINE)
    quotes = [words for quote in re.findall("`(.+?)`", " ".join(cells)) for words in quote.split(" ... ")]
    assert quotes
    assert [words for words in quotes if words not in joined] == []


def test_the_changelog_begins_with_this_version():
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert re.search(r"^## (.+)", (ROOT / "CHANGELOG.md").read_text(), re.MULTILINE)[1] == version


def test_the_readme_lists_every_fault_under_its_family_with_an_experiment_that_uses_it():
    table = (ROOT / "README.md").read_text().partition("## The faults")[2].partition("\n## ")[0]
    listed = set()
    for row in re.findall(r"^\|.*`.*", table, re.MULTILINE):
        (family,), actions, (shipped,) = (re.findall("`(.+?)`", cell) for cell in row.split("|")[2:-1])
        assert set(actions) <= set(importlib.import_module(f"chaoskube_faults.{family}.actions").__all__)
        assert any(f'"{action}"' in shipped_experiments()[shipped].read_text() for action in actions)
        listed.update(actions)
    offered = CliRunner().invoke(main, ["inject", "--help"]).output
    assert listed == set(re.findall(r"^  (\w+) \w+=", offered, re.MULTILINE))


@pytest.mark.parametrize("name", shipped_experiments())
def test_a_shipped_experiment_is_valid_and_documented(name):
    assert Experiment.read(shipped_experiments()[name]).check()
    assert any(f"`{name}`" in page.read_text() for page in PAGES)
