"""The permissions that activities need: declared beside them, checked before a run and printed by `rbac`."""

from collections import defaultdict
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Literal, NamedTuple

from chaoskube_shared.kube import Api, Json, Resource

type Scope = Literal["cluster", "proxy", "target"]  # everywhere, the proxies' namespace, or the activity's `ns`

_REVIEWS = Resource("authorization.k8s.io/v1", "selfsubjectaccessreviews", "SelfSubjectAccessReview")


class Need(NamedTuple):
    scope: Scope
    group: str
    resource: str
    verb: str
    name: str = ""

    @property
    def is_url(self) -> bool:
        """Whether it is about a path of the API server that belongs to no resource."""
        return self.resource.startswith("/")

    def __str__(self) -> str:
        resource, slash, subresource = self.resource.partition("/")
        qualified = f"{resource}.{self.group}" if self.group else resource
        return f"{self.verb} {qualified}{slash}{subresource} {self.name}".strip()


type Needs = frozenset[Need]


def needs(scope: Scope, verbs: str, *resources: Resource, sub: str = "", name: str = "") -> Needs:
    return frozenset(
        Need(scope, resource.group, f"{resource.plural}/{sub}".rstrip("/"), verb, name)
        for resource in resources
        for verb in verbs.split()
    )


def to_get_url(path: str) -> Needs:
    return frozenset({Need("cluster", "", path, "get")})


def as_rules(wanted: Iterable[Need]) -> list[Json]:
    verbs, urls = defaultdict(set), []
    for need in sorted(wanted):
        if need.is_url:
            urls.append({"nonResourceURLs": [need.resource], "verbs": [need.verb]})
        else:
            verbs[need.group, need.name, need.resource].add(need.verb)
    resources = defaultdict(list)
    for (group, name, resource), found in sorted(verbs.items()):
        resources[group, name, tuple(sorted(found))].append(resource)
    return [
        {"apiGroups": [group], "resources": names, **({"resourceNames": [name]} if name else {}), "verbs": list(found)}
        for (group, name, found), names in resources.items()
    ] + urls


def lacking(api: Api, wanted: Iterable[tuple[Need, str | None]]) -> list[str]:
    """Those of the needs, each with its namespace, that the API server would refuse."""

    def refused(need: Need, ns: str | None) -> str | None:
        resource, _, subresource = need.resource.partition("/")
        asked = {"group": need.group, "resource": resource, "subresource": subresource, "name": need.name}
        spec: Json = {"resourceAttributes": asked | {"verb": need.verb, "namespace": ns}}
        if need.is_url:
            spec = {"nonResourceAttributes": {"path": need.resource, "verb": need.verb}}
        review = api.create(_REVIEWS, {"spec": spec})
        return None if review["status"]["allowed"] else str(need) + (f" in {ns}" if ns else "")

    if not refused(Need("cluster", "*", "*", "*"), None):
        return []
    with ThreadPoolExecutor(8) as pool:
        return sorted(set(filter(None, pool.map(lambda pair: refused(*pair), set(wanted)))))
