"""No test may reach a cluster that it did not start, so the environment is settled before anything reads it."""

import os
import shutil
import tempfile

from hypothesis import settings

for name in [name for name in os.environ if name.startswith(("KUBE", "CHAOSKUBE_", "CHAOSTOOLKIT_"))]:
    del os.environ[name]
_FOLDER = tempfile.mkdtemp(prefix="chaoskube-tests-")
os.environ["KUBECONFIG"] = f"{_FOLDER}/kubeconfig"

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


def pytest_unconfigure():
    shutil.rmtree(_FOLDER, ignore_errors=True)
