#!/usr/bin/env bash
# make-venv.sh DIRECTORY [PYTHON_VERSION]: a virtual environment with this project and its development tools.
set -euo pipefail
venv=$1 wanted=${2:-}

find_python() {
  for candidate in python3 python3.12 python3.13 "${PYENV_ROOT:-$HOME/.pyenv}"/versions/3.*/bin/python3 \
    .python/*/bin/python3; do
    "$candidate" -c '
import ensurepip, sys
wanted = sys.argv[1]
assert "%d.%d" % sys.version_info[:2] == wanted if wanted else sys.version_info >= (3, 12)
print(sys.executable)' "$wanted" 2>/dev/null && return
  done
  return 1
}

# Any Python 3.10 or later can fetch a newer one from conda-forge, into the checkout.
fetch_python() {
  echo "No Python ${wanted:-3.12 or later} here: fetching one into .python/" >&2
  python3 -m pip install --quiet --target .python/tools py-rattler
  PYTHONPATH=.python/tools python3 - "${wanted:-3.12}" <<'PY'
import asyncio, os, sys, rattler
async def fetch(version):
    found = await rattler.solve(["conda-forge"], [f"python {version}.*"], virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(found, target_prefix=os.path.abspath(f".python/{version}"))
asyncio.run(fetch(sys.argv[1]))
os._exit(0)  # rattler's threads can abort an interpreter that shuts down in the usual way
PY
}

if [[ ! -x $venv/bin/uv ]]; then
  find_python >/dev/null || fetch_python
  "$(find_python)" -m venv "$venv"
  "$venv/bin/pip" install --quiet --constraint constraints.txt uv
fi
"$venv/bin/uv" pip install --quiet --python "$venv/bin/python" --compile-bytecode --constraint constraints.txt \
  --editable '.[dev]'
