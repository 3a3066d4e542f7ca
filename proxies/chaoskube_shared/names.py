"""Reads a resolver's settings, and works out what a lookup asks for on its way along the search list."""

import fnmatch
import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from typing import Self

from .kube import Json

RESOLVER_PORT = 10053  # of the proxy's pod. Its Service has the usual one.
DNS_LABEL = "chaoskube-faults/dns"  # on a pod that asks the proxy
_DOMAIN = re.compile(r"[a-z0-9]([a-z0-9.-]*[a-z0-9])?")


@dataclass(frozen=True, kw_only=True)
class Lookup:
    """This describes a name that a pod looked up."""

    name: str
    queries: int  # one after the other: one for each search domain that was tried, and one for the name as it is


@dataclass(frozen=True, kw_only=True)
class ResolverSettings:
    server: str
    searches: list[str]
    options: list[str] = field(default_factory=list)

    @classmethod
    def parse(cls, resolv_conf: str) -> Self:
        """Read the file that a kubelet has written for a pod that uses the cluster's DNS."""
        lines = [line.split() for line in resolv_conf.splitlines() if line.strip()]
        found = {words[0]: words[1:] for words in reversed(lines)}
        # A node's own search domain may be one that the API server takes in no pod's spec.
        searches = [name.rstrip(".") for name in found.get("search", ()) if _DOMAIN.fullmatch(name.rstrip("."))]
        if not found.get("nameserver") or len(searches) < 2 or not searches[1].startswith("svc."):
            raise ValueError("its pod was not given the cluster's DNS")
        return cls(server=found["nameserver"][0], searches=searches, options=found.get("options", []))

    def dns_config(self, ns: str, server: str, own: Json) -> Json:
        """Return the settings that a pod of `ns` would get with its `own` dnsConfig, but with another server."""
        usual = [option.partition(":") for option in self.options]
        options = {name: {"name": name, **({"value": value} if value else {})} for name, _, value in usual}
        searches = [f"{ns}.{self.searches[1]}", *self.searches[1:], *own.get("searches", ())]
        return {
            "nameservers": [server, *own.get("nameservers", ())][:3],
            "searches": list(dict.fromkeys(searches)),
            "options": list((options | {option["name"]: option for option in own.get("options", ())}).values()),
        }


def is_among(asked: str, patterns: Iterable[str], searches: Iterable[str]) -> bool:
    """Return whether a query is for one of these names, with or without a search domain after it."""
    spellings = [asked, *(asked.removesuffix(f".{domain}") for domain in searches)]
    return any(fnmatch.fnmatchcase(spelling, pattern) for spelling in spellings for pattern in patterns)


def longest_lookup(asked: Collection[str], searches: list[str]) -> Lookup | None:
    """Return the lookup that took the most of these queries. One that searches begins with the first domain."""
    first = f".{searches[0]}"
    lookups = (
        Lookup(name=name, queries=sum(f"{name}.{domain}" in asked for domain in searches) + (name in asked))
        for name in sorted(query.removesuffix(first) for query in asked if query.endswith(first))
    )
    return max(lookups, key=lambda lookup: lookup.queries, default=None)
