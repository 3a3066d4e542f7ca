"""The API versions and kinds that a stock Kubernetes serves, for where there is no cluster to ask.

The tables are the discovery of real API servers from 1.30 to 1.34, with the kinds of subresources, as helm reads it.
A test holds them against the sandbox's. A later Kubernetes is taken to serve what 1.34 does.
"""

_ALWAYS = {
    "v1": "Binding ComponentStatus ConfigMap Endpoints Event Eviction LimitRange Namespace Node NodeProxyOptions "
    "PersistentVolume PersistentVolumeClaim Pod PodAttachOptions PodExecOptions PodPortForwardOptions PodProxyOptions "
    "PodTemplate ReplicationController ResourceQuota Scale Secret Service ServiceAccount ServiceProxyOptions "
    "TokenRequest",
    "admissionregistration.k8s.io/v1": "MutatingWebhookConfiguration ValidatingAdmissionPolicy "
    "ValidatingAdmissionPolicyBinding ValidatingWebhookConfiguration",
    "apiextensions.k8s.io/v1": "CustomResourceDefinition",
    "apiregistration.k8s.io/v1": "APIService",
    "apps/v1": "ControllerRevision DaemonSet Deployment ReplicaSet Scale StatefulSet",
    "authentication.k8s.io/v1": "SelfSubjectReview TokenReview",
    "authorization.k8s.io/v1": "LocalSubjectAccessReview SelfSubjectAccessReview SelfSubjectRulesReview "
    "SubjectAccessReview",
    "autoscaling/v1": "HorizontalPodAutoscaler",
    "autoscaling/v2": "HorizontalPodAutoscaler",
    "batch/v1": "CronJob Job",
    "certificates.k8s.io/v1": "CertificateSigningRequest",
    "coordination.k8s.io/v1": "Lease",
    "discovery.k8s.io/v1": "EndpointSlice",
    "events.k8s.io/v1": "Event",
    "flowcontrol.apiserver.k8s.io/v1": "FlowSchema PriorityLevelConfiguration",
    "networking.k8s.io/v1": "Ingress IngressClass NetworkPolicy",
    "node.k8s.io/v1": "RuntimeClass",
    "policy/v1": "PodDisruptionBudget",
    "rbac.authorization.k8s.io/v1": "ClusterRole ClusterRoleBinding Role RoleBinding",
    "scheduling.k8s.io/v1": "PriorityClass",
    "storage.k8s.io/v1": "CSIDriver CSINode CSIStorageCapacity StorageClass VolumeAttachment",
}
_ADDED_IN = {
    33: {"networking.k8s.io/v1": "IPAddress ServiceCIDR"},
    34: {
        "resource.k8s.io/v1": "DeviceClass ResourceClaim ResourceClaimTemplate ResourceSlice",
        "storage.k8s.io/v1": "VolumeAttributesClass",
    },
}
_REMOVED_IN = {32: {"flowcontrol.apiserver.k8s.io/v1beta3": "FlowSchema PriorityLevelConfiguration"}}

NEWEST = "1.34"


def served_by(kubernetes: str) -> dict[str, list[str]]:
    """Return the kinds of each API version in a Kubernetes such as 1.32 or 1.32.4."""
    minor = int(kubernetes.split(".")[1])
    added = [table for release, table in _ADDED_IN.items() if minor >= release]
    not_yet_removed = [table for release, table in _REMOVED_IN.items() if minor < release]
    served: dict[str, list[str]] = {}
    for table in (_ALWAYS, *added, *not_yet_removed):
        for version, kinds in table.items():
            served.setdefault(version, []).extend(kinds.split())
    return served


BUILT_IN = served_by(NEWEST)
