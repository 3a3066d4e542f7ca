"""Tells whether an object makes pods: by its kind, or by a pod template anywhere in it.

Many operators' objects say no more than `replicas: 3`, so only a table can know them. It leaves out kinds that merely
configure another object's pods, such as a ServiceMonitor or a KafkaTopic.
"""

from difflib import SequenceMatcher
from functools import cache

from .manifest import POD_PATHS, Manifest

_OPERATORS = {
    # Monitoring and logging
    "monitoring.coreos.com": "Alertmanager Prometheus PrometheusAgent ThanosRuler",
    "operator.victoriametrics.com": "VLAgent VLCluster VLogs VLSingle VMAgent VMAlert VMAlertmanager VMAnomaly VMAuth "
    "VMCluster VMSingle VTCluster VTSingle",
    "opentelemetry.io": "OpAMPBridge OpenTelemetryCollector TargetAllocator",
    "grafana.integreatly.org": "Grafana",
    "collectors.grafana.com": "Alloy",
    "loki.grafana.com": "LokiStack",
    "monitoring.grafana.com": "GrafanaAgent",
    "tempo.grafana.com": "TempoMonolithic TempoStack",
    "jaegertracing.io": "Jaeger",
    "datadoghq.com": "DatadogAgent",
    "dynatrace.com": "DynaKube EdgeConnect",
    "fluentbit.fluent.io": "Collector FluentBit",
    "fluentd.fluent.io": "Fluentd",
    "logging.banzaicloud.io": "FluentbitAgent FluentdConfig Logging SyslogNGConfig",
    # Search
    "agent.k8s.elastic.co": "Agent",
    "apm.k8s.elastic.co": "ApmServer",
    "beat.k8s.elastic.co": "Beat",
    "elasticsearch.k8s.elastic.co": "Elasticsearch",
    "enterprisesearch.k8s.elastic.co": "EnterpriseSearch",
    "kibana.k8s.elastic.co": "Kibana",
    "logstash.k8s.elastic.co": "Logstash",
    "maps.k8s.elastic.co": "ElasticMapsServer",
    "opensearch.opster.io": "OpenSearchCluster",
    "solr.apache.org": "SolrCloud SolrPrometheusExporter",
    # Messaging
    "kafka.strimzi.io": "Kafka KafkaBridge KafkaConnect KafkaMirrorMaker KafkaMirrorMaker2 KafkaNodePool",
    "core.strimzi.io": "StrimziPodSet",
    "platform.confluent.io": "Connect ControlCenter Kafka KafkaRestProxy KRaftController KsqlDB SchemaRegistry "
    "Zookeeper",
    "cluster.redpanda.com": "Redpanda",
    "rabbitmq.com": "RabbitmqCluster",
    "apps.emqx.io": "EMQX EmqxBroker EmqxEnterprise",
    "zookeeper.pravega.io": "ZookeeperCluster",
    # Databases and storage
    "postgresql.cnpg.io": "Cluster Pooler",
    "postgresql.k8s.enterprisedb.io": "Cluster Pooler",
    "acid.zalan.do": "postgresql",
    "postgres-operator.crunchydata.com": "PGAdmin PGUpgrade PostgresCluster",
    "stackgres.io": "SGCluster SGShardedCluster",
    "pgv2.percona.com": "PerconaPGCluster",
    "ps.percona.com": "PerconaServerMySQL",
    "psmdb.percona.com": "PerconaServerMongoDB",
    "pxc.percona.com": "PerconaXtraDBCluster",
    "mysql.oracle.com": "InnoDBCluster",
    "mysql.presslabs.org": "MysqlCluster",
    "k8s.mariadb.com": "MariaDB MaxScale",
    "mongodbcommunity.mongodb.com": "MongoDBCommunity",
    "mongodb.com": "MongoDB MongoDBOpsManager",
    "app.redislabs.com": "RedisEnterpriseCluster",
    "databases.spotahome.com": "RedisFailover",
    "redis.redis.opstreelabs.in": "Redis RedisCluster RedisReplication RedisSentinel",
    "dragonflydb.io": "Dragonfly",
    "clickhouse.altinity.com": "ClickHouseInstallation",
    "clickhouse-keeper.altinity.com": "ClickHouseKeeperInstallation",
    "clickhouse.com": "ClickHouseCluster KeeperCluster",
    "cassandra.datastax.com": "CassandraDatacenter",
    "k8ssandra.io": "K8ssandraCluster",
    "scylla.scylladb.com": "ScyllaCluster ScyllaDBMonitoring",
    "crdb.cockroachlabs.com": "CrdbCluster",
    "couchbase.com": "CouchbaseCluster",
    "pingcap.com": "DMCluster TidbCluster TidbDashboard TidbMonitor",
    "planetscale.com": "VitessCluster",
    "minio.min.io": "Tenant",
    "ceph.rook.io": "CephCluster CephFilesystem CephFilesystemMirror CephNFS CephObjectStore CephRBDMirror",
    # Other ways to run an application
    "apps.openshift.io": "DeploymentConfig",
    "apps.kruise.io": "AdvancedCronJob BroadcastJob CloneSet UnitedDeployment",
    "serving.knative.dev": "Configuration Revision Service",
    "sources.knative.dev": "ApiServerSource ContainerSource",
    "kubevirt.io": "KubeVirt VirtualMachine VirtualMachineInstance VirtualMachineInstanceReplicaSet",
    "pool.kubevirt.io": "VirtualMachinePool",
    "agones.dev": "Fleet GameServer",
    "camel.apache.org": "Integration",
    # Jobs, pipelines and machine learning
    "argoproj.io": "ArgoCD ClusterWorkflowTemplate CronWorkflow EventBus EventSource Experiment Rollout Sensor "
    "Workflow WorkflowTemplate",
    "tekton.dev": "ClusterTask Pipeline PipelineRun Task TaskRun",
    "triggers.tekton.dev": "EventListener",
    "keda.sh": "ScaledJob",
    "actions.github.com": "AutoscalingRunnerSet",
    "actions.summerwind.dev": "Runner RunnerDeployment RunnerSet",
    "k6.io": "K6 TestRun",
    "kubeflow.org": "Experiment JAXJob MPIJob MXJob Notebook PaddleJob PyTorchJob TFJob XGBoostJob",
    "trainer.kubeflow.org": "TrainJob",
    "serving.kserve.io": "InferenceGraph InferenceService LLMInferenceService",
    "machinelearning.seldon.io": "SeldonDeployment",
    "ray.io": "RayCluster RayJob RayService",
    "sparkoperator.k8s.io": "ScheduledSparkApplication SparkApplication",
    "flink.apache.org": "FlinkDeployment",
    # Platforms
    "k8s.keycloak.org": "Keycloak",
    "vault.banzaicloud.com": "Vault",
    "awx.ansible.com": "AWX",
    "temporal.io": "TemporalCluster",
    "install.istio.io": "IstioOperator",
    "operator.knative.dev": "KnativeEventing KnativeServing",
    "operator.tigera.io": "APIServer Installation",
    "nvidia.com": "ClusterPolicy NVIDIADriver",
}
# These install other manifests, which may hold anything.
_INSTALLERS = {
    "helm.toolkit.fluxcd.io": "HelmRelease",
    "kustomize.toolkit.fluxcd.io": "Kustomization",
    "fluxcd.controlplane.io": "FluxInstance ResourceSet",
    "helm.fluxcd.io": "HelmRelease",
    "argoproj.io": "Application ApplicationSet",
    "helm.cattle.io": "HelmChart",
    "fleet.cattle.io": "Bundle GitRepo HelmOp",
    "helm.crossplane.io": "Release",
    "kappctrl.k14s.io": "App",
    "packaging.carvel.dev": "PackageInstall",
    "operators.coreos.com": "ClusterServiceVersion Subscription",
    "core.oam.dev": "Application",
}
# What looks like a pod template in these is a schema, a pattern or a measurement.
_ONLY_ABOUT_PODS = (".apiextensions.k8s.io", ".metrics.k8s.io", ".kyverno.io", ".gatekeeper.sh")

_BY_AN_OPERATOR = (
    "An operator makes this object's pods, and its manifest does not show how they are replaced. If "
    "the operator does so through Deployments or StatefulSets, an audit of the running cluster (-n "
    "NAMESPACE) checks those."
)
_BY_OTHER_MANIFESTS = "This object installs manifests that are kept elsewhere. Audit that chart or folder too."
_REASONS = {
    f"{kind}.{group}": reason
    for table, reason in [(_OPERATORS, _BY_AN_OPERATOR), (_INSTALLERS, _BY_OTHER_MANIFESTS)]
    for group, kinds in table.items()
    for kind in kinds.split()
}
CUSTOM_KINDS = frozenset(_REASONS)


def makes_pods(manifest: Manifest) -> bool:
    if manifest.kind in POD_PATHS or manifest.kind in CUSTOM_KINDS or _meant_by(manifest.kind):
        return True
    return not manifest.kind.endswith(_ONLY_ABOUT_PODS) and holds_pod_template(manifest.content)


def why_unknown(kind: str) -> str:
    """Say why the pods of a kind, such as Kafka.kafka.strimzi.io, cannot be judged."""
    if meant := _meant_by(kind):
        return f"This object's kind and apiVersion look like a misspelling of {meant}, which runs pods."
    return _REASONS.get(
        kind,
        f"This object makes pods, and the audit does not know how a {kind} replaces them. Test it with an "
        "experiment on a cluster.",
    )


@cache
def _meant_by(kind: str) -> str | None:
    """Return the operator's kind that differs from this one by a slip in its name, or else in its group."""
    name, _, group = kind.partition(".")
    for known in () if kind in CUSTOM_KINDS else sorted(CUSTOM_KINDS):
        known_name, _, known_group = known.partition(".")
        if (group == known_group and _is_a_slip(name, known_name)) or (
            name == known_name and _is_a_slip(group, known_group)
        ):
            return known
    return None


def _is_a_slip(typed: str, meant: str) -> bool:
    """Tell whether two words differ only in case, by one letter more or less, or by two letters swapped."""
    typed, meant = typed.lower(), meant.lower()
    same = sum(block.size for block in SequenceMatcher(None, typed, meant).get_matching_blocks())
    return max(len(typed), len(meant)) - same <= 1 and (len(typed) != len(meant) or sorted(typed) == sorted(meant))


def holds_pod_template(value: object) -> bool:
    """Look for a list of containers at any depth. A template may leave the name or the image to its operator."""
    pending = [value]
    while pending:
        item = pending.pop()
        if isinstance(item, dict):
            containers = item.get("containers")
            if isinstance(containers, list) and any(map(_is_container, containers)):
                return True
            pending += item.values()
        elif isinstance(item, list):
            pending += item
    return False


def _is_container(value: object) -> bool:
    return isinstance(value, dict) and bool(value.keys() & {"name", "image"})
