"""The paths of Ingresses and HTTPRoutes that a proof asks a real program for."""

from chaoskube_faults._audit.fleet import Fleet
from chaoskube_faults._audit.proofs.routing import routed_paths
from chaoskube_faults._sources import Manifest
from support.fleets import made, sound


def paths_with(*items):
    fleet = Fleet([Manifest(item, "test") for item in [*sound(), *items]])
    return routed_paths(fleet.workloads[0], fleet.manifests)


def ingress(ns, *routes):
    paths = [{"path": path, "backend": {"service": {"name": name}}} for name, path in routes]
    return made("networking.k8s.io/v1", "Ingress", "door", ns, spec={"rules": [{"http": {"paths": paths}}]})


def http_route(rules):
    return made("gateway.networking.k8s.io/v1", "HTTPRoute", "door", "shop", spec={"rules": rules})


def test_only_plain_paths_to_its_own_service_count():
    own = ingress("shop", ("web", "/cart"), ("other", "/till"), ("web", "/api(/|$)(.*)"), ("web", "/cart"))
    rule = {"backendRefs": [{"name": "web"}], "matches": [{"path": {"value": "/orders"}}, {"method": "GET"}]}
    assert paths_with(own, ingress("bank", ("web", "/vault")), http_route([rule])) == ["/cart", "/orders"]


def test_a_malformed_route_has_no_paths():
    assert paths_with(http_route(["web", {"backendRefs": "web", "matches": None}])) == []
