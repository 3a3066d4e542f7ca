"""Finds the images that the sandbox lacks, and provides them in the way that the user chose."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from chaoskube_faults._inputs.images import STOCK_PROXY_IMAGE, Image
from chaoskube_faults._kube.certificates import Credentials
from chaoskube_faults._sandbox.cluster.node import SandboxNode
from chaoskube_faults._sandbox.images.pulling import pull
from chaoskube_faults._sources.manifest import Manifest

from ..boot import Sandbox
from ..options import Options
from ..stand_ins import building, rewriting
from .notes import Notes, Tell, group


def missing_images(sandbox: Sandbox, manifests: list[Manifest]) -> dict[str, Image]:
    """By their names as written."""
    missing = {}
    for container in (container for manifest in manifests for container in manifest.containers):
        with suppress(ValueError):  # the kubelet will call it an InvalidImageName
            if not sandbox.registry.has(image := Image.parse(container["image"])):
                missing[container["image"]] = image
    return missing


def provide(sandbox: Sandbox, manifests: list[Manifest], options: Options, notes: Notes, tell: Tell) -> set[str]:
    """Returns the images that are still missing."""
    missing = missing_images(sandbox, manifests)
    proxy = Image.parse(STOCK_PROXY_IMAGE).repository
    replaced = {
        name: image
        for name, image in missing.items()
        if name in options.stand_ins_for or (options.images == "stand-in" and image.repository != proxy)
    }
    missing = {name: image for name, image in missing.items() if name not in replaced}
    if missing and options.images == "pull":
        pull(sandbox.registry, list(dict.fromkeys(missing.values())))
        missing = {}
    if replaced:
        _stand_in(sandbox, manifests, replaced, notes)
        heading = "A small test server runs in place of these images, so their start-up and shutdown are not tested:"
        tell(_listed(heading, replaced))
    for repository in options.releases:
        building.publish_ballast(sandbox.registry, repository)
    if missing:
        tell(
            _listed("Warning: the sandbox lacks these images, so their pods cannot start:", missing)
            + "\nGive each with --load (a `docker save` or OCI archive), copy them from their registries with "
            "--images pull, or put a small test server in their place with --images stand-in."
        )
    return set(missing)


def _stand_in(sandbox: Sandbox, manifests: list[Manifest], images: dict[str, Image], notes: Notes) -> None:
    authority = Credentials.authority("stand-ins")
    identity = authority.issue("stand-in", *filter(str.isascii, rewriting.service_hosts(manifests)))
    # The registry ignores hosts, so two names may be one image to it.
    distinct = {image.place: image for image in images.values()}
    digests = building.publish(sandbox.registry, sandbox.programs, list(distinct.values()), identity.pem)
    rewriting.stand_in(manifests, {name: digests[distinct[image.place]] for name, image in images.items()})
    trusted = rewriting.trust_webhooks(manifests, authority.certificate_pem)
    notes.changed += group("webhooks allow everything, since a test server answers in place of", trusted)


def preload(sandbox: Sandbox, manifests: list[Manifest], missing: set[str], *, everything: bool) -> None:
    """With imagePullPolicy: Never, a pod expects its image on the node."""
    containers = (container for manifest in manifests for container in manifest.containers)
    names = {found["image"] for found in containers if everything or found.get("imagePullPolicy") == "Never"} - missing

    def fill(node: SandboxNode) -> None:
        for name in names:
            with suppress(ValueError, OSError):  # the wait names the pod that lacks it
                node.pull(Image.parse(name))

    with ThreadPoolExecutor() as pool:
        list(pool.map(fill, sandbox.nodes))


def _listed(heading: str, images: dict[str, Image]) -> str:
    return "\n  ".join([heading, *sorted(images)])
