"""Runs a real Kubernetes cluster in Linux namespaces, without Docker. No fault, probe or control knows of it."""

from chaoskube_faults._inputs import Refused


class SandboxError(Refused):
    """The sandbox cannot run here, or did not start."""

    def __init__(self, cause: str) -> None:
        instead = "To run experiments without the sandbox, set KUBECONFIG to another cluster, such as kind or k3s."
        super().__init__(f"{cause}\n{instead}")
