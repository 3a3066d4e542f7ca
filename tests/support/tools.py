"""Programs that only the tests need, fetched once into the sandbox's cache."""

import os
import platform
import subprocess
from functools import partial

from chaoskube_faults._sources.programs import cached, fetch_from_conda_forge
from chaoskube_faults._sources.programs.apt import fetch_from_system


def run_actionlint(*arguments, **options):
    folder = cached("actionlint", partial(fetch_from_conda_forge, ["actionlint"]))
    shellcheck = cached("shellcheck", partial(fetch_from_conda_forge, ["shellcheck"])) / "bin/shellcheck"
    command = [folder / "bin/actionlint", f"-shellcheck={shellcheck}", *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=False, **options)


def run_chromium(profile, *arguments):
    """Returns what it prints. Every host name fails to resolve, so a page can load nothing from a network."""
    folder = cached("chromium-2", partial(fetch_from_system, ["chromium-headless-shell", "fonts-dejavu-core"]))
    native = f"lib/{platform.machine()}-linux-gnu"
    libraries = [f"{folder}/{native}", f"{folder}/usr/{native}", f"{folder}/usr/{native}/pulseaudio"]
    (profile / "fonts.conf").write_text(f"<fontconfig><dir>{folder}/usr/share/fonts</dir></fontconfig>")
    paths = {"LD_LIBRARY_PATH": ":".join(libraries), "FONTCONFIG_FILE": f"{profile}/fonts.conf"}
    flags = ["--disable-gpu", "--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]
    flags.append(f"--user-data-dir={profile}/chromium")
    if os.geteuid() == 0:
        flags.append("--no-sandbox")
    program = folder / "usr/lib/chromium/chromium-headless-shell"
    return subprocess.check_output([program, *flags, *arguments], env=paths, text=True, stderr=subprocess.DEVNULL)
