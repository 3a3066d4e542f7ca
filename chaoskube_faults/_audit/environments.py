"""Gives each environment a folder of its own for its fixes and experiments."""

import hashlib
import os
from pathlib import Path, PurePath

from chaoskube_faults._inputs import Refused

from .fixes import safe_name


def folder_for(base: Path, environment: str | None) -> Path:
    """Return the environment's path under `base`. One that is absolute or leads upwards gets a made-up name."""
    if environment is None:
        return base
    path = PurePath(environment)
    if not path.parts or path.anchor or ".." in path.parts:
        checksum = hashlib.sha256(os.fsencode(environment)).hexdigest()[:8]
        path = PurePath(f"{safe_name(path.name.strip('.') or 'root')}-{checksum}")
    if not Path(os.path.realpath(base / path)).is_relative_to(os.path.realpath(base)):
        raise Refused(f"A link on the way to {base / path} leads out of {base}. Remove it, or choose another folder.")
    return base / path
