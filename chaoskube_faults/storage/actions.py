"""Holds the faults of volumes: their provisioning, attachment and detachment."""

from chaoskube_faults._faults.activities import guards
from chaoskube_faults._faults.activities.activity import Work, action, fault
from chaoskube_faults._faults.activities.context import Context
from chaoskube_faults._faults.activities.manifests import CANARY_LABELS, canary_pod
from chaoskube_faults._faults.lifecycle.fixtures import TO_CREATE_FIXTURES
from chaoskube_faults._faults.lifecycle.plan import Plan, delay_strength, reservation
from chaoskube_faults._faults.mechanisms import TO_GRANT
from chaoskube_faults._faults.mechanisms.admission import TO_MUTATE, AdmissionProxy, rule
from chaoskube_faults._inputs import Missing, Refused
from chaoskube_faults._inputs.selectors import EVERYTHING
from chaoskube_faults._inputs.values import (
    ALL_NAMESPACES,
    Duration,
    Name,
    Namespace,
    NamespaceOrAll,
    Seconds,
    Selector,
    Whole,
)
from chaoskube_faults._kube import Json, kube, objects, units
from chaoskube_faults._kube.model import Workload
from chaoskube_faults._kube.permissions import needs
from chaoskube_faults._kube.workloads import TO_READ_WORKLOADS, Selection, only, selection_name
from chaoskube_shared.behaviours.provisioning import Provisioning

from ._attachment import delay_attachment, delay_detachment
from ._classes import class_of, refuse_if_retained, storage_classes, why_unholdable
from .probes import SCALE_UP_DELAY

__all__ = ["delay_attachment", "delay_detachment", "delay_provisioning", "start_volume_canary"]

_TO_RELEASE = needs("target", "patch", kube.CLAIMS)
_TO_READ_CLASSES = needs("cluster", "list", kube.STORAGE_CLASSES)


@fault(TO_MUTATE | TO_GRANT | _TO_RELEASE | _TO_READ_CLASSES)
def delay_provisioning(
    ctx: Context,
    ns: NamespaceOrAll,
    delay: Duration,
    duration: Duration = 600,
    storage_class: Name | None = None,
    label_selector: Selector = EVERYTHING,
    jitter: Seconds = 0,
    seed: Whole = 0,
) -> Plan:
    """Make each new PersistentVolumeClaim wait `delay` before its volume is provisioned.

    `jitter` varies the delay in both directions, and `seed` makes that repeatable. `label_selector` and `storage_class`
    select claims, not pods. A claim from `volumeClaimTemplates` has the labels of its StatefulSet's selector. The
    result's `hits` counts the claims that were delayed.
    """
    classes = {objects.name_of(item): why_unholdable(item) for item in storage_classes(ctx.api, storage_class)}
    held, notes = [name for name in classes if not classes[name]], list(filter(None, classes.values()))
    if not held:
        raise Refused(
            " ".join(notes)
            or "The cluster has no storage class, so no volume is ever provisioned and there is nothing to delay."
        )
    one_ns = None if ns == ALL_NAMESPACES else ns
    behaviour = Provisioning(classes=held, delay=delay, jitter=jitter, seed=seed)
    proxy = AdmissionProxy(ctx.new_location(), behaviour, grants=_TO_RELEASE, target_ns=one_ns)
    proxy.add_webhook("hold", [rule(kube.CLAIMS, "UPDATE")], guards.namespace_selector(ctx, ns), label_selector)
    return Plan(
        mechanism=proxy,
        summary=f"new volume claims for {selection_name(ns, label_selector)} wait {units.format_seconds(delay)} to "
        "be provisioned",
        duration=duration,
        targets=[f"new claims of class {name} for {selection_name(ns, label_selector)}" for name in held],
        objections=list(guards.of_namespace(ctx, ns, label_selector)),
        notes=notes,
        exclusive=reservation("provisioning", one_ns, label_selector, classes=held),
        strength=delay_strength(delay, jitter),
        if_no_hits="No selected PersistentVolumeClaim needed a new volume. Create one during the fault, for example "
        "with the action start_volume_canary.",
    )


@action(
    TO_CREATE_FIXTURES
    | TO_READ_WORKLOADS
    | _TO_READ_CLASSES
    | needs("target", "create", kube.PODS)
    | needs("target", "get", kube.CLAIMS)
)
def start_volume_canary(ctx: Context, ns: Namespace, label_selector: Selector) -> Work:
    """Start an idle test pod with new volumes like the selected workload's, so that a storage fault has claims to act
    on.

    The pod and its claims are labelled `app=chaoskube-canary`, and are removed when the run ends. The pod copies the
    workload's node selector, tolerations and `pod-scale-up-delay` annotation. The workload itself is not touched.
    """
    workloads = [*Selection.read(ctx.api, ns, label_selector).workloads, *ctx.upcoming_behind(label_selector)]
    workload, specs = next(((item, found) for item in workloads if (found := _claims(ctx, ns, item))), (None, []))
    if not workload:
        raise Missing(
            f"No workload with a volume claim matches {selection_name(ns, label_selector)}, so "
            "start_volume_canary has no claim to copy. Check its `ns` and `label_selector`."
        )
    for spec in specs:
        refuse_if_retained(class_of(ctx.api, spec))
    template = workload.pod.raw
    volumes = [
        {
            "name": f"v{number}",
            "ephemeral": {"volumeClaimTemplate": {"metadata": {"labels": CANARY_LABELS}, "spec": spec}},
        }
        for number, spec in enumerate(specs)
    ]
    uses: Json = {"volumeMounts": [], "volumeDevices": []}  # the kubelet waits only for a volume that is used
    for number, spec in enumerate(specs):
        field, key = (
            ("volumeDevices", "devicePath") if spec.get("volumeMode") == "Block" else ("volumeMounts", "mountPath")
        )
        uses[field].append({"name": f"v{number}", key: f"/v{number}"})
    secrets = list(template["spec"].get("imagePullSecrets", ()))  # one of the two may open the proxy image's registry
    if (own := {"name": ctx.settings.proxy_pull_secret})["name"] and own not in secrets:
        secrets.append(own)
    pod = canary_pod(
        ctx,
        ns,
        ctx.run.new_name().replace("chaoskube-faults", "canary"),
        {"image": str(ctx.proxy_image), "command": ["sh", "-c", "trap exit TERM; sleep 86400 & wait"], **uses},
        volumes=volumes,
        imagePullSecrets=secrets,
        **only(template["spec"], "nodeSelector", "tolerations"),
    )
    pod["metadata"]["annotations"] |= only(objects.annotations_of(template), SCALE_UP_DELAY)
    return Work(
        summary=f"start a test pod with new volumes like those of {workload.title}",
        objections=list(guards.of_place(ctx, ns)),
        creates=[f"a pod and its claims in {ns}"],
        do=lambda: {"created": ctx.fixtures.add([pod], ns)},
    )


def _claims(ctx: Context, ns: str, workload: Workload) -> list[Json]:
    claims: list[Json | None] = [*workload.claim_templates]
    for volume in workload.pod.volumes:
        if "ephemeral" in volume:
            claims.append(volume["ephemeral"]["volumeClaimTemplate"])
        elif name := volume.get("persistentVolumeClaim", {}).get("claimName"):
            upcoming = (
                item for item in ctx.run.preview.upcoming if objects.title_of(item) == f"persistentvolumeclaim/{name}"
            )
            claims.append(ctx.api.find(kube.CLAIMS.at(ns, name)) or next(upcoming, None))
    return [
        only(found["spec"], "accessModes", "resources", "storageClassName", "volumeMode") for found in claims if found
    ]
