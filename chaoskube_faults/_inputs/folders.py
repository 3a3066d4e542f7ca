"""Finds `proxies/`, `experiments/` and `docs/`, which are in the package in a wheel, and beside it in a checkout."""

from pathlib import Path

_PACKAGE = Path(__file__).parents[1]


def _folder(name: str) -> Path:
    packaged = _PACKAGE / f"_{name}"
    return packaged if packaged.is_dir() else _PACKAGE.parent / name


PROXIES = _folder("proxies")
EXPERIMENTS = _folder("experiments")
DOCS = _folder("docs")  # a wheel has only causes.md
