"""Runs a kubeconfig's exec plugin, once for each credential's life.

The Kubernetes client would run it for every request in a token's last five minutes, and log what it prints.
"""

import base64
import json
import math
import os
import shlex
import subprocess
import sys
import threading
import time
from datetime import datetime
from pathlib import Path

from chaoskube_faults._inputs import Refused
from chaoskube_shared.kube import ApiError, Json

from .login import Credential, Login, sendable

_TIMEOUT_SECONDS = 120  # a login in a browser takes a while
_BACK_OFF_SECONDS = 5  # after a run that did not help
_SHOWN_TO_PLUGINS = ("server", "tls-server-name", "insecure-skip-tls-verify", "certificate-authority-data", "proxy-url")


class ExecPlugin(Login):
    def __init__(self, spec: Json, cluster: Json, pem: bytes | None) -> None:
        super().__init__(lambda: None, pem)
        self._command = [spec["command"], *map(str, spec.get("args") or ())]
        self._variables = {entry["name"]: str(entry["value"]) for entry in spec.get("env") or ()}
        self._version = spec["apiVersion"]
        self._spec = spec
        self._cluster = {"cluster": _described(cluster)} if spec.get("provideClusterInfo") else {}
        self._lock = threading.Lock()
        self._outcome: Credential | str = ""  # or why there is none
        self._expires = self._backs_off_until = 0.0

    def current(self) -> Credential:
        with self._lock:
            if time.time() >= self._expires:
                try:
                    self._outcome, self._expires = self._run()
                except Refused as error:
                    self._outcome, self._expires = str(error), time.time() + _BACK_OFF_SECONDS
            if isinstance(self._outcome, str):
                raise ApiError(0, self._outcome)  # heartbeats, watches and undo then go on trying
            return self._outcome

    def renew(self, refused: Credential) -> bool:
        with self._lock:
            if refused is self._outcome:  # or else another thread was first
                if time.time() < self._backs_off_until:
                    return False
                self._expires = 0
            return True

    def back_off(self) -> None:
        self._backs_off_until = time.time() + _BACK_OFF_SECONDS

    def _run(self) -> tuple[Credential, float]:
        """Run the plugin, and return its credential and when that expires. No message quotes what it printed."""
        at_a_terminal = all(stream and stream.isatty() for stream in (sys.stdin, sys.stderr))
        interactive = at_a_terminal and self._spec.get("interactiveMode") != "Never"
        spec = {"interactive": interactive, **self._cluster}
        request = json.dumps({"apiVersion": self._version, "kind": "ExecCredential", "spec": spec})
        title = f"The kubeconfig's exec plugin {shlex.quote(self._command[0])}"
        try:
            done = subprocess.run(
                self._command,
                env=os.environ | self._variables | {"KUBERNETES_EXEC_INFO": request},
                stdin=None if interactive else subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=None if at_a_terminal else subprocess.DEVNULL,  # its prompts are for a person
                timeout=_TIMEOUT_SECONDS,
                check=False,
            )
        except OSError as error:
            raise Refused(
                f"{title} cannot run: {error.strerror}. {self._spec.get('installHint') or ''}".strip()
            ) from None
        except subprocess.TimeoutExpired:
            raise Refused(
                f"{title} did not end within {_TIMEOUT_SECONDS} s. Run it by hand to see whether it waits for a login."
            ) from None
        if done.returncode:
            raise Refused(f"{title} failed with the exit code {done.returncode}. To see why, run: kubectl version")
        try:
            return self._read(json.loads(done.stdout)["status"])
        except (ValueError, KeyError, TypeError, AttributeError):
            raise Refused(
                f"{title} printed no ExecCredential with a token or a certificate. Run it by hand to see what it "
                "prints."
            ) from None

    def _read(self, status: Json) -> tuple[Credential, float]:
        header, pem = sendable(f"Bearer {status['token']}") if status.get("token") else None, self._pem
        if not header or status.get("clientCertificateData"):
            pem = "\n".join([status["clientCertificateData"], status["clientKeyData"]]).encode()
        stamp = status.get("expirationTimestamp")
        expires = datetime.fromisoformat(stamp).timestamp() if stamp else math.inf
        # If it has expired already, our clock may be ahead. A 401 will tell.
        return Credential(header, pem), expires if expires > time.time() else math.inf


def _described(cluster: Json) -> Json:
    described = {key: cluster[key] for key in _SHOWN_TO_PLUGINS if key in cluster}
    if file := cluster.get("certificate-authority"):
        described.setdefault("certificate-authority-data", base64.b64encode(Path(file).read_bytes()).decode())
    for extension in cluster.get("extensions", ()):
        if extension["name"] == "client.authentication.k8s.io/exec":
            described["config"] = extension["extension"]
    return described
