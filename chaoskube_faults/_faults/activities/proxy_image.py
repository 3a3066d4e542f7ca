"""Chooses which image the proxies run."""

from chaoskube_faults._inputs.images import STOCK_PROXY_DIGEST, STOCK_PROXY_IMAGE, UNPINNED_LABEL, Image
from chaoskube_faults._inputs.settings import Settings
from chaoskube_faults._kube import Api, Json, kube, objects, tolerating

_NODES_ASKED = 5


def choose_image(api: Api, settings: Settings) -> Image:
    """Return the proxy image. The stock one is pinned by digest, unless nodes have a copy that has only its tag."""
    if "proxy_image" in settings.model_fields_set:
        return settings.proxy_image
    with tolerating(403):
        if any(map(_goes_by_tag, api.get(kube.NODES.at(), limit=_NODES_ASKED)["items"])):
            return settings.proxy_image
    return settings.proxy_image._replace(digest=STOCK_PROXY_DIGEST)


def _goes_by_tag(node: Json) -> bool:
    pulled = STOCK_PROXY_IMAGE.rpartition(":")[0] + "@"  # only a pull records a digest under the image's own name
    return UNPINNED_LABEL in objects.labels_of(node) or any(
        STOCK_PROXY_IMAGE in names and not any(name.startswith(pulled) for name in names)
        for names in (image.get("names") or () for image in node["status"].get("images", ()))
    )
