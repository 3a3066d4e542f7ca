import pytest

from support.repositories import git_repository


@pytest.fixture
def in_repository(tmp_path, monkeypatch):
    """Make `tmp_path` a git work tree with no remote, and the current folder."""
    monkeypatch.chdir(git_repository(tmp_path))
