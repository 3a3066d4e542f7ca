"""`--var-file` and the strategy flags, as far as they need no cluster."""

import json

import pytest
from chaostoolkit.commands.run import run as chaos_run

from chaoskube_faults._cli import main
from chaoskube_faults._inputs import Refused
from chaoskube_faults._inputs.var_files import read_var_files
from support.commands import cli, experiment, saved, shell

ENV = """# a comment

export HOST = a.test
QUOTED="two words # kept"  # dropped
SINGLE='it is "so"'
URL=https://a.test/?a=b#c # dropped
EMPTY=
LINES="one
two"
LITERAL=C:\\new\\${HOST}
"""
VALUES = {"configuration": {"city": "Zürich"}, "secrets": {"db": {"password": "hunter22"}}}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_files_are_read_however_they_were_saved(tmp_path, encoding, newline):
    texts = {
        ".env": ENV,
        "a.JSON": json.dumps(VALUES, indent=1, ensure_ascii=False),
        "b.yml": "---\nconfiguration:\n  delay: 5s\nsecrets:\n",
        "empty.json": "\n",
    }
    for name, text in texts.items():
        (tmp_path / name).write_text(text, encoding, newline=newline)

    found = read_var_files([tmp_path / name for name in texts])

    assert found.configuration == {"city": "Zürich", "delay": "5s"}
    assert found.secrets == VALUES["secrets"]
    assert found.environment == {
        "HOST": "a.test",
        "QUOTED": "two words # kept",
        "SINGLE": 'it is "so"',
        "URL": "https://a.test/?a=b#c",
        "EMPTY": "",
        "LINES": "one\ntwo",
        "LITERAL": "C:\\new\\${HOST}",
    }


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.yaml", b"delay: hunter22", "put its values under `configuration` or `secrets`"),
        ("a.yaml", b"configuration: {}\nsecret: {a: hunter22}", "did you mean secrets?"),
        ("a.yaml", b"configuration: [hunter22]", "`configuration` must be a mapping"),
        ("a.yaml", b"- hunter22", "should hold one mapping"),
        ("a.json", b'{"secrets": hunter22}', "cannot be parsed"),
        ("a.env", b"A=1\nhunter22", "line 2 is not NAME=VALUE"),
        ("a.env", b'A="hunter22\nmore', "line 1 opens a quote"),
        ("a.env", b"A=1\r\n\r\n\r\nhunter22", "line 4 is not NAME=VALUE"),
        ("a.env", b"A=hunter22\0", "line 1 is not NAME=VALUE"),
        ("a.env", b"A=hunter22\xe9", "save it as UTF-8"),
        ("a.env", None, "does not exist"),
    ],
)
def test_a_bad_file_is_refused_without_its_values(tmp_path, name, content, message):
    if content:
        (tmp_path / name).write_bytes(content)
    with pytest.raises(Refused) as refusal:
        read_var_files([tmp_path / name])
    assert message in str(refusal.value)
    assert "hunter22" not in str(refusal.value)


def test_values_and_strategies_reach_the_run_and_secrets_no_output(tmp_path):
    step = shell("echo ${a} ${b} ${c} ${d} ${word} > seen")
    step["provider"]["secrets"] = ["db"]
    content = experiment(
        step,
        hypothesis=[shell("true", "probe", tolerance=0)],
        configuration={"a": "own", "b": "own", "c": "own", "d": {"type": "env", "key": "FROM_THE_FILE"}},
        secrets={"db": {"word": {"type": "env", "key": "NEVER_SET"}}},
        rollbacks=[shell("touch rolled-back")],
    )
    first = {"configuration": dict.fromkeys(["a", "b", "c", "dd"], "first"), "secrets": {"db": {"word": "hunter22"}}}
    files = [saved(tmp_path, first, "1.json"), saved(tmp_path, {"configuration": {"b": "second"}}, "2.json"), ".env"]
    (tmp_path / ".env").write_text("FROM_THE_FILE=env")
    flags = ["--var=c=flag", *(f"--var-file={file}" for file in files), "--rollback-strategy=never", "--fail-fast"]
    flags += ["--hypothesis-strategy=continously", "--hypothesis-frequency=0.5", "--report-dir=out"]

    output = cli("run", saved(tmp_path, content), *flags, cwd=tmp_path, expect=3)

    assert (tmp_path / "seen").read_text() == "first second flag env hunter22\n"
    assert "configuration.dd is ignored, since no experiment has it: did you mean d?" in output
    assert not (tmp_path / "rolled-back").exists()
    journal = json.loads((tmp_path / "out/journal-01-experiment.json").read_text())
    assert journal["steady_states"]["during"]
    assert journal["experiment"]["runtime"] == {
        "hypothesis": {"strategy": "continuously", "frequency": 0.5, "fail_fast": True},
        "rollbacks": {"strategy": "never"},
    }
    assert all("hunter22" not in text for text in [output, *(file.read_text() for file in tmp_path.glob("out/*"))])


@pytest.mark.parametrize(
    "flag", ["--var-file", "--hypothesis-strategy", "--hypothesis-frequency", "--rollback-strategy", "--fail-fast"]
)
def test_the_flags_are_those_of_chaos_run(flag):
    def shape(command):
        (option,) = (found for found in command.params if flag in found.opts)
        return option.is_flag, option.multiple, list(getattr(option.type, "choices", ()))

    assert shape(main.commands["run"]) == shape(chaos_run)
