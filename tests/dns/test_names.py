import pytest

from chaoskube_shared.names import Lookup, ResolverSettings, is_among, longest_lookup

SEARCHES = ["shop.svc.cluster.local", "svc.cluster.local", "cluster.local"]
RESOLV_CONF = """\
search proxies.svc.k8s.test svc.k8s.test k8s.test ec2.internal. not_valid.test
nameserver 10.96.0.10
nameserver 10.96.0.11

options ndots:5 edns0
"""


def test_a_pod_keeps_the_settings_that_its_kubelet_would_give_it():
    own = {"searches": ["corp.test", "k8s.test"], "options": [{"name": "ndots", "value": "2"}], "nameservers": ["::1"]}
    settings = ResolverSettings.parse(RESOLV_CONF)
    assert settings.server == "10.96.0.10"
    assert settings.dns_config("shop", "10.96.0.99", own) == {
        "nameservers": ["10.96.0.99", "::1"],
        "searches": ["shop.svc.k8s.test", "svc.k8s.test", "k8s.test", "ec2.internal", "corp.test"],
        "options": [{"name": "ndots", "value": "2"}, {"name": "edns0"}],
    }


def test_a_server_that_is_not_the_clusters_is_refused():
    with pytest.raises(ValueError, match="not given the cluster's DNS"):
        ResolverSettings.parse("nameserver 192.0.2.1\nsearch corp.test example.test\n")


@pytest.mark.parametrize(
    ("asked", "pattern", "matches"),
    [
        ("redis.shop.svc.cluster.local", "redis", True),
        ("redis.other.svc.cluster.local", "redis", False),
        ("redis.other.svc.cluster.local", "redis.other", True),
        ("redis-2.shop.svc.cluster.local", "redis", False),
        ("api.example.test.svc.cluster.local", "*.example.test", True),
        ("api.example.test", "*.example.test", True),
        ("example.test", "*.example.test", False),
    ],
)
def test_a_name_matches_under_any_search_domain(asked, pattern, matches):
    assert is_among(asked, [pattern], SEARCHES) is matches


@pytest.mark.parametrize(
    ("name", "tried"), [("redis", 1), ("redis.data", 2), ("api.example.test", 4), ("redis.shop.svc.cluster.local", 4)]
)
def test_the_queries_of_a_lookup_are_counted(name, tried):
    asked = [*(f"{name}.{domain}" for domain in SEARCHES), name][:tried]
    assert longest_lookup({*asked, "absolute.test"}, SEARCHES) == Lookup(name=name, queries=tried)
