"""The plural and the scope of a manifest's kind, for where there may be no cluster to ask."""

from collections.abc import Iterable

from chaoskube_shared.kube import Json, Resource

from .api_versions import BUILT_IN
from .discovery import Served

# Those of Kubernetes's own kinds that have no namespace, by group. A test holds these against a real API server.
_CLUSTER_WIDE = {
    "": "Namespace Node PersistentVolume",
    "admissionregistration.k8s.io": "MutatingWebhookConfiguration ValidatingAdmissionPolicy "
    "ValidatingAdmissionPolicyBinding ValidatingWebhookConfiguration",
    "apiextensions.k8s.io": "CustomResourceDefinition",
    "apiregistration.k8s.io": "APIService",
    "authentication.k8s.io": "SelfSubjectReview TokenReview",
    "authorization.k8s.io": "SelfSubjectAccessReview SelfSubjectRulesReview SubjectAccessReview",
    "certificates.k8s.io": "CertificateSigningRequest",
    "flowcontrol.apiserver.k8s.io": "FlowSchema PriorityLevelConfiguration",
    "networking.k8s.io": "IPAddress IngressClass ServiceCIDR",
    "node.k8s.io": "RuntimeClass",
    "rbac.authorization.k8s.io": "ClusterRole ClusterRoleBinding",
    "resource.k8s.io": "DeviceClass ResourceSlice",
    "scheduling.k8s.io": "PriorityClass",
    "storage.k8s.io": "CSIDriver CSINode StorageClass VolumeAttachment VolumeAttributesClass",
}


def known_kind(manifest: Json, beside: Iterable[Json] = ()) -> Served | None:
    """One of Kubernetes's own, or one that a CustomResourceDefinition among the manifests `beside` it defines."""
    kind, resource = manifest["kind"], usual_resource(manifest)
    if kind in BUILT_IN.get(resource.api_version, ()):
        return Served(resource, namespaced=kind not in _CLUSTER_WIDE.get(resource.group, "").split())
    for spec in (item.get("spec", {}) for item in beside if item["kind"] == "CustomResourceDefinition"):
        if (spec.get("group"), spec.get("names", {}).get("kind")) == (resource.group, kind):
            return Served(resource._replace(plural=spec["names"].get("plural", "")), spec.get("scope") != "Cluster")
    return None


def usual_resource(manifest: Json) -> Resource:
    """With the plural that Kubernetes's own kinds follow."""
    word = manifest["kind"].lower()
    if word.endswith("ss"):
        word += "es"
    elif word.endswith("y") and word[-2:-1] not in "aeiou":
        word = word[:-1] + "ies"
    elif not word.endswith("s"):
        word += "s"
    return Resource(manifest["apiVersion"], word, manifest["kind"])
