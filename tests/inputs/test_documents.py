import json

import pytest
import yaml

from chaoskube_faults._faults.activities.manifests import load_manifests
from chaoskube_faults._inputs import Refused
from chaoskube_faults._inputs.documents import MAX_BYTES, parse_documents, read_mapping
from chaoskube_faults._sources import read_manifests

CONTENT = {"title": "Café", "seconds": 99999999999999999}
POD = "apiVersion: v1\nkind: Pod\nmetadata: {name: %s}\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.json", json.dumps(CONTENT, indent="\t", ensure_ascii=False)),
        ("A.JSON", json.dumps(CONTENT)),
        ("a.yml", f"---\n# nothing\n---\n{yaml.dump(CONTENT, allow_unicode=True)}---\n"),
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, name, text, encoding, newline):
    (tmp_path / name).write_text(text, encoding, newline=newline)
    assert read_mapping(tmp_path / name, "experiment") == CONTENT


BOMB = "a0: &a0 [1]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(9))


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.json", b"", "cannot be parsed"),
        ("a.json", b'{"a": 1, "a": 2}', "'a' appears twice"),
        ("a.yaml", b"a: 1\nb: 2\na: 3", "'a' appears twice"),
        ("a.json", '{"a": "é"}'.encode("cp1252"), "save it as UTF-8"),
        ("a.json", b"[" * 100_000, "cannot be parsed"),
        ("a.yaml", b"[" * 100_000, "cannot be parsed"),
        ("a.json", b" " * (MAX_BYTES + 1), "limit of 1 MiB"),
        ("a.yaml", b"a: 1\n---\nb: 2", "holds 2 documents"),
        ("a.yaml", b"password: 'open-sesame", "line 1 column"),
        ("a.yaml", BOMB.encode(), "aliases expand to more than"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(Refused, match=cause) as refusal:
        read_mapping(tmp_path / name, "experiment")
    assert "open-sesame" not in str(refusal.value)


@pytest.mark.parametrize(
    "text",
    [
        "{a: 1:30, b: 2001-01-01, c: 010, d: 1_0, e: .inf, f: ~, g: '', h: '1', 1: yes, =: =, i: [[], {}]}",
        "a: |\n  1\nb:\n---\n---\n- items: [1]\n",
        "kind: List\nitems:\n- a: 1\n\n- items: [1, 2]\n",
    ],
)
def test_plain_yaml_reads_the_same_as_yaml_that_needs_the_full_loader(text):
    *documents, _ = parse_documents(f"{text}\n---\n&anchor last".encode(), "a.yaml")
    assert parse_documents(text.encode(), "a.yaml") == documents


def test_a_yaml_merge_may_override_a_key(tmp_path):
    (tmp_path / "a.yaml").write_text("a: &a {x: 1, y: 1}\nb: {<<: *a, x: 2}")
    assert read_mapping(tmp_path / "a.yaml", "experiment")["b"] == {"x": 2, "y": 1}


def test_manifests_come_from_documents_lists_and_folders(tmp_path):
    (tmp_path / "1.yaml").write_text(f"---\n{POD % 'a'}---\n---\n{POD % '2026-01-01'}")
    (tmp_path / "2.json").write_text(json.dumps({"kind": "List", "items": [yaml.safe_load(POD % "c")]}))
    (tmp_path / "README.md").write_text("not a manifest")
    assert [item["metadata"]["name"] for item in read_manifests(tmp_path)] == ["a", "2026-01-01", "c"]


def test_a_variable_in_a_manifest_stays_one_value(tmp_path):
    (tmp_path / "a.yaml").write_text(POD % "a" + 'spec: {count: "${n}", script: "echo $HOME $$ ${text}"}')
    (pod,) = load_manifests(["a.yaml"], [tmp_path], {"n": 3, "text": '"}\nkind: Secret'})
    assert (pod["kind"], pod["spec"]) == ("Pod", {"count": 3, "script": 'echo $HOME $$ "}\nkind: Secret'})
