"""Unpacks conda-forge's packages into a folder, as a program of its own, or prints why it could not."""

import asyncio
import os
import shutil
import sys
from pathlib import Path

import rattler


async def install(folder: Path, specs: list[str]) -> None:
    downloads = folder / "downloads"
    records = await rattler.solve(
        ["conda-forge"],
        specs,
        gateway=rattler.Gateway(cache_dir=downloads / "index"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, folder, cache_dir=downloads, show_progress=sys.stderr.isatty())
    shutil.rmtree(downloads)


if __name__ == "__main__":
    try:
        asyncio.run(install(Path(sys.argv[1]), sys.argv[2:]))
    except Exception as error:  # rattler's errors share no base class
        print(error)
        sys.exit(1)
    os._exit(0)  # rattler's threads may still call into Python while it shuts down
