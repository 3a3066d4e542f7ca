"""Runs a real Kubernetes cluster in Linux namespaces, without Docker. No fault, probe or control knows of it."""

from chaoskube_faults._inputs import Refused


class SandboxError(Refused):
    """The sandbox cannot run here, or did not start."""

    def __init__(self, cause: str) -> None:
        super().__init__(f"{cause}\nWithout the sandbox: set KUBECONFIG to another cluster (kind, k3s) and use `run`.")
