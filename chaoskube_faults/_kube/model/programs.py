"""What the names of a container and of its image tell about the program in it."""

import re
from functools import lru_cache

from .pods import Container


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_HELPERS = _words(
    "exporter metrics telemetry statsd telegraf datadog otel otelcol opentelemetry fluent fluentd fluentbit filebeat "
    "promtail vector alloy log logs logger logging logrotate shipper reloader reload watcher sync rbac"
)
_FRONT_PROXIES = _words("proxy nginx openresty envoy haproxy traefik caddy httpd apache varnish gateway ghostunnel")
_OUTGOING_PROXIES = _words("cloudsql sql alloydb pgbouncer pgpool proxysql twemproxy istio linkerd")
_APP_SERVERS = _words("fpm php uwsgi gunicorn puma")
_WITH_A_QUORUM = _words(
    "etcd zookeeper vault openbao consul nomad mongo mongod mongodb cockroach cockroachdb galera xtradb keeper "
    "rabbitmq redpanda rqlite sentinel typesense"
)
_STORES = _WITH_A_QUORUM | _words(
    "postgres postgresql postgis pgvector timescaledb mysql mariadb mssql redis valkey keydb dragonfly memcached "
    "elasticsearch opensearch solr meilisearch minio cassandra scylla clickhouse couchdb couchbase neo4j influxdb "
    "db database dex qdrant prometheus alertmanager pushgateway jaeger jaegertracing zipkin loki tempo "
    "kafka nats activemq artemis pulsar mosquitto emqx nsqd"
)
# These keep their data in memory, or in another store.
_OFTEN_WITHOUT_A_DISK = _words("memcached dex pushgateway jaeger jaegertracing zipkin vault openbao")
_BESIDE_A_STORE = _words(
    "exporter operator agent injector k8s controller adapter proxy ui admin client connect bridge express commander "
    "backup webhook query collector gateway canary dashboards rest mongos"
)
_EXPORTER_PORTS = range(9100, 10000)  # as the Prometheus project hands them out
_METRICS_STORES = _words(
    "prometheus pushgateway alertmanager thanos victoria vmsingle mimir cortex loki tempo pyroscope enterprise"
)
_SCRAPERS = _words("prometheus vmagent victoria alloy otel otelcol opentelemetry telegraf datadog metricbeat")
_LEADER_ELECTION = re.compile(r"leader[-_.]?elect(?![\w.-]*=(false|0)\b)", re.IGNORECASE)
_NOT_A_MEMBER = re.compile(r"\b(vault agent|bao agent|mongos|grpc-proxy|etcd gateway)\b")


def _named(container: Container) -> frozenset[str]:
    return _words_in(container.image, container.name)


def _of_the_image(container: Container) -> frozenset[str]:
    return _words_in(container.image)


@lru_cache(maxsize=1024)
def _words_in(image: str, name: str | None = None) -> frozenset[str]:
    program = image.partition("@")[0].rpartition("/")[2].partition(":")[0]
    return frozenset([*re.split(r"[-_.]", program), *(name.split("-") if name is not None else ())])


def is_helper(container: Container) -> bool:
    """Tell whether it exports metrics, ships logs or reloads settings, so that no request passes through it."""
    return bool(_named(container) & _HELPERS)


def is_exporter(container: Container) -> bool:
    """Tell whether all that it serves is metrics. One that exports PDFs, say, has no sign of Prometheus."""
    words = _of_the_image(container)
    has_a_sign = "prom" in container.image or any(port["containerPort"] in _EXPORTER_PORTS for port in container.ports)
    return ("exporter" in words and has_a_sign) or {"state", "metrics"} <= words


def is_observer(container: Container) -> bool:
    """Tell whether it only gathers metrics or logs, or reloads settings."""
    return bool(_named(container) & (_HELPERS - {"sync", "rbac", "watcher"}))


def is_scraper(container: Container) -> bool:
    return bool(_of_the_image(container) & _SCRAPERS)


def keeps_metrics(container: Container) -> bool:
    """Tell whether it is a server for metrics or logs, whose main port may well be named after them."""
    words = _of_the_image(container)
    return bool(words & _METRICS_STORES) and not words & {"operator", "reloader", "canary", "exporter"}


def is_controller(container: Container) -> bool:
    """Tell whether it is a controller or an operator, and no proxy besides."""
    is_proxy = "ingress" in container.image or is_front_proxy(container)
    return bool(_named(container) & {"controller", "operator", "manager"}) and not is_proxy


def elects_a_leader(container: Container) -> bool:
    variables = (f"{name}={value}" for name, value in container.variables.items())
    return any(map(_LEADER_ELECTION.search, [*container.command_line, *variables]))


def is_front_proxy(container: Container) -> bool:
    return bool(_named(container) & _FRONT_PROXIES) and not is_outgoing_proxy(container)


def is_outgoing_proxy(container: Container) -> bool:
    """Tell whether the other containers reach their database, or the network, through it."""
    named = _named(container)
    return bool(named & _OUTGOING_PROXIES) and ("sql" not in named or "proxy" in named)


def is_app_server(container: Container) -> bool:
    return bool(_named(container) & _APP_SERVERS) or "fpm" in container.image


def is_store(container: Container) -> bool:
    """Tell whether it is a database, a cache or a broker, of which a second copy would hold other data."""
    return any(
        words & _STORES and not words & _BESIDE_A_STORE
        for words in (_of_the_image(container), _of_the_image(container) | {container.name})
    )


def stores_on_disk(container: Container) -> bool:
    """Tell whether it is a store that a persistent volume would help."""
    return is_store(container) and not _named(container) & _OFTEN_WITHOUT_A_DISK


def needs_a_quorum(container: Container) -> bool:
    program = next(iter(_of_the_image(container) & _WITH_A_QUORUM), None)
    if not program or _named(container) & _BESIDE_A_STORE:
        return False
    return not _NOT_A_MEMBER.search(" ".join([program, *container.command_line]))
