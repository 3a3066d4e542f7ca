"""Lays out the files of an earlier git commit in a temporary folder. It writes nothing to the user's repository."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from chaoskube_faults._inputs import Refused

from . import files
from .helm import finding
from .repository import real, work_tree_of

_OF_ANOTHER_COMMAND = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_PREFIX")  # git sets these for a hook
_WITHOUT_SIDE_EFFECTS = (f"core.hooksPath={os.devnull}", "core.fsmonitor=false", "core.splitIndex=false")
_SUBMODULE = "160000"
_LARGEST_SETTING = 1 << 20


@dataclass
class Past:
    """The work tree as it was. It has its whole path below `folder`, so that relative paths lead to the same files."""

    tree: Path
    folder: Path
    commit: str
    changed: set[Path] = field(default_factory=set)  # as they are named in the work tree
    moved: dict[Path, Path] = field(default_factory=dict)  # the earlier path, by the present one
    ignored: list[Path] = field(default_factory=list)

    def copy_of(self, path: Path) -> Path:
        return self.folder / path.relative_to(path.anchor)

    def in_tree(self, path: Path) -> Path | None:
        """Return the path from the top, if it lies in the work tree. A link in there may have led elsewhere before."""
        return next((one for one in (Path(os.path.abspath(path)), real(path)) if one.is_relative_to(self.tree)), None)  # noqa: PTH100

    def earlier_path(self, path: Path) -> Path:
        """Return where a file or folder of the work tree was, if git sees that it has been moved."""
        if not self.moved or os.path.lexists(self.copy_of(path)):
            return path
        for holder in (path, *path.parents):
            if holder == self.tree or os.path.lexists(self.copy_of(holder)):
                break
            for new, old in self.moved.items():
                if new.is_relative_to(holder) and len(old.parts) > (depth := len(new.parts) - len(holder.parts)):
                    return Path(*old.parts[: len(old.parts) - depth], path.relative_to(holder))
        return path

    def is_ignored(self, path: Path) -> bool:
        return any(path.is_relative_to(one) for one in self.ignored)

    def as_named_now(self, text: str) -> str:
        return text.replace(str(self.folder), "")

    @contextmanager
    def entered(self) -> Iterator[None]:
        """Make the copy of the current folder the current one."""
        here = Path.cwd()
        self.copy_of(here).mkdir(parents=True, exist_ok=True)
        os.chdir(self.copy_of(here))
        try:
            yield
        finally:
            os.chdir(here)


@contextmanager
def checked_out(ref: str, paths: Sequence[Path], chart_folders: Sequence[Path]) -> Iterator[Past]:
    """Lay out the commit at which the present one left `ref`, from the repository that holds the paths."""
    if not (tree := next(filter(None, (work_tree_of(real(path)) for path in paths)), None)):
        raise Refused(
            f"--base compares with a git commit, and {paths[0]} is in no git repository. Audit a checkout, or leave "
            "out --base."
        )
    commit = _commit_for(ref, tree)
    with tempfile.TemporaryDirectory(prefix="chaoskube-faults-") as temporary:
        past = Past(tree, real(Path(temporary)) / "base", commit)
        try:
            _lay_out(tree, commit, past)
            _lend_ignored(past, [real(folder) for folder in chart_folders])
        except OSError as error:
            raise Refused(f"--base {ref}: cannot copy {error.filename}: {error.strerror}") from None
        # Flux and Argo CD name this repository by the URL of a remote.
        (past.copy_of(tree) / ".git").write_bytes(b"gitdir: " + _git(tree, "rev-parse", "--absolute-git-dir"))
        yield past


def _commit_for(ref: str, tree: Path) -> str:
    _git(tree, "rev-parse", "--git-dir")
    if not (commit := _answer(tree, "rev-parse", "--verify", "--end-of-options", f"{ref}^{{commit}}")):
        if ref == "HEAD":  # before the first commit
            return _answer(tree, "hash-object", "-t", "tree", "--stdin")
        if _answer(tree, "rev-parse", "--is-shallow-repository") == "true":
            raise Refused(
                f"--base {ref}: this clone is shallow, and lacks that commit. Fetch the history, with `git fetch "
                "--unshallow origin '+refs/heads/*:refs/remotes/origin/*'`. In GitHub Actions give actions/checkout "
                "`fetch-depth: 0`, and in GitLab CI set `GIT_DEPTH: 0`."
            )
        is_remote = _answer(tree, "rev-parse", "--verify", "--end-of-options", f"origin/{ref}^{{commit}}")
        advice = f"Did you mean origin/{ref}?" if is_remote else "Check the name of the commit or branch, or fetch it."
        raise Refused(f"--base {ref}: the repository {tree} has no such commit. {advice}")
    return _answer(tree, "merge-base", commit, "HEAD") or commit


def _lay_out(tree: Path, commit: str, past: Past) -> None:
    """Take the files that differ from git, and copy the others, for which git's filters need not run again."""
    (target := past.copy_of(tree)).mkdir(parents=True, exist_ok=True)
    index = Path(tempfile.mkdtemp(dir=past.folder.parent), "index")
    changed = _changed_since(commit, tree, index, past)
    earlier = []
    for entry in _fields(_git(tree, "ls-tree", "-r", "-z", commit)):
        (mode, _, digest), name = entry.partition("\t")[0].split(), entry.partition("\t")[2]
        if mode == _SUBMODULE:
            if (tree / name / ".git").exists() and _answer(tree / name, "cat-file", "-t", digest):
                _lay_out(tree / name, digest, past)
        elif name in changed:
            earlier.append(name)
        else:
            _copy(tree / name, target / name)
    if earlier:
        index.unlink(missing_ok=True)
        _git(tree, "read-tree", "--no-sparse-checkout", commit, index=index)
        names = b"".join(os.fsencode(name) + b"\0" for name in earlier)
        _git(tree, "checkout-index", f"--prefix={target}/", "-z", "--stdin", index=index, given=names)
    past.changed.update(tree / name for name in changed)
    ignored = _git(tree, "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
    past.ignored += [tree / name for name in _fields(ignored)]


def _changed_since(commit: str, tree: Path, index: Path, past: Past) -> set[str]:
    with suppress(FileNotFoundError):  # `git diff` would refresh the real one
        shutil.copy2(tree / os.fsdecode(_git(tree, "rev-parse", "--git-path", "index")).rstrip("\n"), index)
    options = ("--name-status", "-z", "--find-renames", "--ignore-submodules")
    changed, fields = set(), iter(_fields(_git(tree, "diff", *options, commit, "--", index=index)))
    for status in fields:
        changed.add(name := next(fields))
        if status.startswith("R"):
            changed.add(new := next(fields))
            past.moved[tree / new] = tree / name
    for entry in _fields(_git(tree, "ls-files", "-z", "-v", "--cached", "--others", "--exclude-standard", index=index)):
        if entry[0] != "H" and os.path.lexists(tree / entry[2:]):  # untracked, or git was told not to look at it
            changed.add(entry[2:])
    return changed


def _lend_ignored(past: Past, chart_folders: Sequence[Path]) -> None:
    """Add what git ignores and a build needs: charts that were pulled, and local settings. Manifests stay out."""
    differs = cache(lambda path: path.parent.name == "charts" and _was_another_dependency(path, past))
    for path in past.ignored:
        if "charts" in path.relative_to(past.tree).parts or any(map(path.is_relative_to, chart_folders)):
            inner = [Path(folder, name) for folder, _, names in os.walk(path) for name in names] or [path]
            lent = [file for file in inner if not any(map(differs, (file, *file.parents)))]
        else:
            is_small = path.is_file() and path.stat().st_size < _LARGEST_SETTING and os.access(path, os.R_OK)
            lent = [path] if is_small and not files.may_hold_objects(path.read_bytes()) else []
        for file in lent:
            if not os.path.lexists(copy := past.copy_of(past.earlier_path(file))):
                _copy(file, copy)


def _was_another_dependency(dependency: Path, past: Past) -> bool:
    """Tell whether `helm dependency build` may have put another chart there before the change."""
    chart = dependency.parent.parent
    if not (chart / "Chart.yaml").is_file():
        return False
    name, earlier = finding.about(dependency).get("name"), past.copy_of(past.earlier_path(chart))

    def entries_in(folder: Path) -> list[dict[str, object]]:
        lists = (folder / one for one in ("Chart.yaml", "Chart.lock", "requirements.yaml", "requirements.lock"))
        mappings = (one for file in lists if file.is_file() for one in files.mappings_in(file.read_bytes()))
        listed = (one for facts in mappings if isinstance(some := facts.get("dependencies"), list) for one in some)
        own = (one for one in listed if isinstance(one, dict) and one.get("name") == name)
        return [{key: one.get(key) for key in ("version", "repository")} for one in own]

    return (now := entries_in(chart)) != entries_in(earlier) or "file://" in str(now)


def _copy(file: Path, copy: Path) -> None:
    copy.parent.mkdir(parents=True, exist_ok=True)
    with suppress(FileNotFoundError, IsADirectoryError, PermissionError):  # so the audit cannot read it now either
        shutil.copyfile(file, copy, follow_symlinks=False)


def _fields(output: bytes) -> list[str]:
    return os.fsdecode(output).split("\0")[:-1]


def _answer(tree: Path, *arguments: str) -> str:
    """Return what git prints, or nothing if it fails."""
    with suppress(Refused):
        return _git(tree, *arguments).decode().strip()
    return ""


def _git(tree: Path, *arguments: str, index: Path | None = None, given: bytes = b"") -> bytes:
    settings = (word for setting in _WITHOUT_SIDE_EFFECTS for word in ("-c", setting))
    environment = {name: value for name, value in os.environ.items() if name not in _OF_ANOTHER_COMMAND}
    environment |= {"GIT_INDEX_FILE": str(index)} if index else {}
    try:
        done = subprocess.run(
            ["git", *settings, *arguments], cwd=tree, env=environment, input=given, capture_output=True, check=False
        )
    except FileNotFoundError:
        raise Refused("--base needs git, which is not on PATH.") from None
    if done.returncode:
        raise Refused(f"--base: `git {arguments[0]}` fails in {tree}: {done.stderr.decode(errors='replace').strip()}")
    return done.stdout
