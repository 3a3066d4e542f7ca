"""Runs a real `distribution` registry with TLS and token auth, and fills it through its storage folder."""

import hashlib
import json
import ssl
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from chaoskube_faults._inputs.images import STOCK_PROXY_IMAGE, Image
from chaoskube_faults._kube import Json
from chaoskube_faults._kube.certificates import Credentials
from chaoskube_faults._sandbox.isolation.machine import Machine
from chaoskube_faults._sandbox.isolation.sockets import serving
from chaoskube_faults._sandbox.programs.fetching import inside

from .tokens import ISSUER, USER, TokenService

HOST = "registry.sandbox.test"
TOKEN_HOST = "auth.sandbox.test"
_TOKEN_PORT = 8443
_ROOT = "/var/lib/registry"
_STORE = f"{_ROOT}/docker/registry/v2"


class SandboxRegistry:
    def __init__(self, machine: Machine, authority: Credentials) -> None:
        self._machine = machine
        self._built_in: set[str] = set()
        self._places: set[str] = set()
        self._identity = authority.issue(HOST, TOKEN_HOST)
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        with tempfile.NamedTemporaryFile("w") as file:  # ssl reads keys from files only
            print(self._identity.pem, file=file, flush=True)
            tls.load_cert_chain(file.name)
        self._tokens = TokenService(self._identity, tls)

    @contextmanager
    def running(self) -> Iterator[None]:
        pem = "/etc/sandbox/registry.pem"
        realm = f"https://{TOKEN_HOST}:{_TOKEN_PORT}/token"
        trusted = "/etc/sandbox/ca.crt"
        config = {
            "version": "0.1",
            "storage": {"filesystem": {"rootdirectory": _ROOT}},
            "http": {"addr": ":443", "tls": {"certificate": pem, "key": pem}},
            "auth": {"token": {"realm": realm, "service": ISSUER, "issuer": ISSUER, "rootcertbundle": trusted}},
        }
        self._machine.write(pem, self._identity.pem)
        self._machine.write("/etc/sandbox/registry.yml", json.dumps(config))
        self._machine.start("docker-registry", "serve", "/etc/sandbox/registry.yml")
        with serving(self._machine.socket(), ("", _TOKEN_PORT), self._tokens.serve):
            yield

    @property
    def pull_secret(self) -> Json:
        login = {"username": USER, "password": self._tokens.password, "auth": self._tokens.basic}
        return {
            "metadata": {"name": "sandbox-registry", "namespace": "default"},
            "type": "kubernetes.io/dockerconfigjson",
            "stringData": {".dockerconfigjson": json.dumps({"auths": {HOST: login}})},
        }

    def has(self, image: Image) -> bool:
        """Return whether it serves the image.

        It answers for every host, but with the built-in images only for its own.
        """
        may_be_built_in = image.registry == HOST or image.repository == Image.parse(STOCK_PROXY_IMAGE).repository
        return image.place in self._places or (may_be_built_in and image.place in self._built_in)

    def mark_as_built_in(self) -> None:
        """Count all that it holds so far as built in."""
        self._built_in, self._places = self._places, set()

    def add_cached_blob(self, file: Path) -> None:
        self._machine.link(_blob_path(file.name), inside(file))

    def add_blob(self, content: IO[bytes]) -> Json:
        """Store a blob, and return its digest and size."""
        digest = f"sha256:{hashlib.file_digest(content, 'sha256').hexdigest()}"  # type: ignore[call-overload]
        content.seek(0)
        with self._machine.create(upload := f"{_ROOT}/blob-{digest}") as file:
            while chunk := content.read(1 << 20):
                file.write(chunk)
        self._machine.link(_blob_path(digest), upload)
        return {"digest": digest, "size": content.tell()}

    def add_manifest(self, repository: str, digest: str, manifest: Json, tag: str | None) -> None:
        """Make a stored manifest and the blobs that it names part of a repository."""
        blobs = [blob["digest"] for blob in [manifest.get("config"), *manifest.get("layers", ())] if blob]
        links = {f"_layers/{blob.replace(':', '/')}": blob for blob in blobs}
        links[f"_manifests/revisions/{digest.replace(':', '/')}"] = digest
        self._places.add(f"{repository}@{digest}")
        if tag:
            self._places.add(f"{repository}:{tag}")
            links[f"_manifests/tags/{tag}/current"] = digest
        for folder, target in links.items():
            self._machine.write(f"{_STORE}/repositories/{repository}/{folder}/link", target)


def _blob_path(digest: str) -> str:
    algorithm, value = digest.split(":")
    return f"{_STORE}/blobs/{algorithm}/{value[:2]}/{value}/data"
