"""Holds the faults of an image registry, as the chosen nodes see it."""

from typing import Annotated

from pydantic import Field

from chaoskube_faults._faults import FaultError
from chaoskube_faults._faults.activities import guards
from chaoskube_faults._faults.activities.activity import TO_INJECT, Work, action, fault
from chaoskube_faults._faults.activities.context import Context
from chaoskube_faults._faults.activities.manifests import canary_pod
from chaoskube_faults._faults.lifecycle.fixtures import TO_CREATE_FIXTURES
from chaoskube_faults._faults.lifecycle.plan import Plan, Strength, delay_strength
from chaoskube_faults._faults.mechanisms.registry import TO_INTERCEPT
from chaoskube_faults._faults.proxy_pods.pod_settings import small_resources
from chaoskube_faults._inputs import Refused
from chaoskube_faults._inputs.selectors import EVERYTHING
from chaoskube_faults._inputs.toolkit import Values
from chaoskube_faults._inputs.values import (
    Count,
    Duration,
    ImageName,
    Name,
    Namespace,
    Rate,
    Registry,
    Seconds,
    Selector,
    Several,
    Share,
    Size,
    Text,
    Whole,
    one_of,
)
from chaoskube_faults._kube import Json, kube, units
from chaoskube_faults._kube.permissions import needs
from chaoskube_shared.lines import ThrottledBytes, Totals
from chaoskube_shared.registry_rules import BODY_FAILURES, Failure, RegistryRules, Request

from ._eviction import evict, plan_eviction
from ._interception import intercept

__all__ = ["change_bandwidth", "evict_image", "fail_registry", "start_canary", "throttle_registry"]

_COLD_PULL = (
    "During the fault, start a pod whose image is not on its node yet, for example with the actions evict_image or "
    "start_canary."
)


@fault(TO_INTERCEPT)
def throttle_registry(
    ctx: Context,
    registry: Registry,
    bandwidth: Rate,
    duration: Duration = 600,
    repositories: Several[Text] = (),
    node_selector: Selector = EVERYTHING,
) -> Plan:
    """Slow down image downloads from `registry` to `bandwidth`, which all pulls on a node share.

    `repositories` limits the fault to some images, by names or patterns such as `team/*`, and `node_selector` to some
    nodes. The result's `hits` counts the layers of 32 KiB or more that were slowed.
    """

    def strength(totals: list[Totals]) -> list[Strength]:
        spent: dict[float, list[ThrottledBytes]] = {}
        for part in (part for proxy in totals for part in proxy.spent if part.seconds):
            spent.setdefault(part.rate, []).append(part)
        measured = []
        for rate, parts in spent.items():
            size, seconds = sum(part.bytes for part in parts), sum(part.seconds for part in parts)
            text = f"{units.format_rate(size / seconds, bandwidth)} over {units.format_size(size)}"
            told = f"The download speed was {text}"
            measured.append(Strength(asked=units.format_rate(rate, bandwidth), measured=text, told=told))
        return measured or [Strength(asked=bandwidth, measured=None)]

    return intercept(
        ctx,
        RegistryRules(registry=registry, bandwidth=bandwidth),
        repositories,
        node_selector,
        f"is slowed to {bandwidth}",
        duration=duration,
        strength=strength,
        if_no_hits=f"No image layer was downloaded. {_COLD_PULL} Use an image that no other pod on that node runs.",
    )


@fault(TO_INTERCEPT)
def fail_registry(
    ctx: Context,
    registry: Registry,
    failure: Annotated[Failure, one_of(Failure)],
    duration: Duration = 600,
    repositories: Several[Text] = (),
    node_selector: Selector = EVERYTHING,
    requests: Several[Annotated[Request, one_of(Request)]] = (),
    share: Share = 1,
    seed: Whole = 0,
    times: Count | None = None,
    after_pulls: Annotated[Whole, Field(ge=0)] = 0,
    after_bytes: Size | None = None,
    status: Annotated[Whole, Field(ge=500, le=599)] = 503,
    retry_after: Seconds = 60,
    delay: Duration = 10,
) -> Plan:
    """Make image pulls from `registry` fail, in the way that `failure` names.

    `repositories` limits the fault to some images, by names or patterns such as `team/*`, and `node_selector` to some
    nodes. `requests` limits it to token, manifest or blob requests, `share` to a random part of them that `seed` makes
    repeatable, and `times` to that many on each node. `after_pulls` lets that many pulls succeed first.

    `after_bytes` is how far a download gets before it breaks. `status` is the HTTP status of `server-error`,
    `retry_after` the Retry-After header of a rate limit, and `delay` the wait that `latency` adds. The result's `hits`
    counts the requests that were failed or delayed.
    """
    if failure == "token-forbidden" and set(requests) - {"token"}:
        raise Refused(
            f"In fail_registry, failure=token-forbidden acts on token requests, not on {', '.join(requests)}. Remove "
            "`requests`, or choose another `failure`."
        )
    if after_bytes is not None and failure not in BODY_FAILURES:
        raise Refused(
            f"In fail_registry, after_bytes is for the failures that break a download ({', '.join(BODY_FAILURES)}), "
            f"not for {failure}. Remove `after_bytes`, or choose one of those."
        )
    rules = RegistryRules(
        registry=registry,
        failure=failure,
        requests=list(requests),
        share=share,
        seed=seed,
        times=times,
        after_pulls=after_pulls,
        after_bytes=after_bytes,
        status=status,
        retry_after=retry_after,
        delay=delay,
    )

    def failed(totals: list[Totals]) -> list[Strength]:
        hits, seen = sum(proxy.hits for proxy in totals), sum(proxy.requests for proxy in totals)
        asked = f"{failure} for {share:.0%}" if share < 1 else failure
        told = f"It failed {hits} of the {seen} requests to the registry"
        return [Strength(asked=asked, measured=f"{hits} of {seen} requests failed", told=told)]

    return intercept(
        ctx,
        rules,
        repositories,
        node_selector,
        f"answers {units.format_seconds(delay)} late" if failure == "latency" else f"fails with {failure}",
        duration=duration,
        strength=delay_strength(delay) if failure == "latency" else failed,
        if_no_hits=f"No image pull sent the registry a request that this fault applies to. {_COLD_PULL}",
    )


@action()
def change_bandwidth(ctx: Context, bandwidth: Rate, registry: Registry | None = None) -> Work:
    """Change the bandwidth of this run's active `throttle_registry` faults, or only of those on `registry`.

    Downloads that are under way change speed at once.
    """

    def do() -> Values:
        throttles = [
            throttle
            for throttle in ctx.run.in_force()
            if isinstance(rules := throttle.mechanism.rules, RegistryRules)
            and rules.bandwidth
            and registry in (None, rules.registry)
        ]
        if not throttles:
            raise FaultError(
                "change_bandwidth has nothing to change, because no throttle_registry fault of this run is active on "
                f"{registry or 'any registry'}. Put throttle_registry in an earlier step."
            )
        for throttle in throttles:
            throttle.change(bandwidth=bandwidth)
        return {"changed": [throttle.result["name"] for throttle in throttles]}

    return Work(summary=f"change the bandwidth of the throttled registry to {bandwidth}", do=do)


@action(TO_INJECT)
def evict_image(
    ctx: Context, image: Annotated[Several[ImageName], Field(min_length=1)], node_selector: Selector = EVERYTHING
) -> Work:
    """Remove images from the nodes' image caches, so that the next pull has to download them.

    Running pods are not affected. `node_selector` limits it to some nodes.
    """
    plan = plan_eviction(ctx, image, node_selector)
    return Work(
        summary=plan.summary,
        targets=plan.targets,
        objections=plan.objections,
        notes=plan.notes,
        do=lambda: evict(ctx, plan),
    )


@action(TO_INJECT | TO_CREATE_FIXTURES | needs("target", "create", kube.PODS))
def start_canary(
    ctx: Context,
    image: ImageName,
    ns: Namespace = "default",
    node_selector: Selector = EVERYTHING,
    pull_secret: Name | None = None,
    pull_only: bool = False,
    cold: bool = True,
) -> Work:
    """Start a test pod on each selected node that has to download `image`, so that a registry fault has a pull to act
    on.

    The image is first removed from the nodes' caches. With `cold` false it stays there, and the pod only asks the
    registry for its manifest. With `pull_only` the image is never run: the pod stops at `CreateContainerConfigError`.
    `pull_secret` names an image pull Secret in `ns`. The pods are labelled `app=chaoskube-canary`, and are removed when
    the run ends.
    """
    plan = plan_eviction(ctx, [image], node_selector)
    container: Json = {"image": str(image), "imagePullPolicy": "IfNotPresent" if cold else "Always"}
    if pull_only:
        container["envFrom"] = [{"configMapRef": {"name": f"pull-only-{ctx.run.id}"}}]
    elif "proxy_resources" not in ctx.settings.model_fields_set:  # a limit of ours could kill the user's program
        container["resources"] = {"requests": small_resources(ctx.settings)["requests"]}
    shared = {
        "tolerations": [{"operator": "Exists"}],
        "imagePullSecrets": [{"name": pull_secret}] if pull_secret else [],
    }
    stem = f"canary-{plan.mechanism.location.name.split('-', 2)[2]}"

    def do() -> Values:
        evicted = evict(ctx, plan) if cold else {}
        spared = {node for fault in ctx.run.in_force() for node in fault.installation.left_out}
        chosen = evicted.get("nodes", plan.mechanism.nodes)
        nodes = [node for node in chosen if node not in spared] or chosen
        pods = [canary_pod(ctx, ns, f"{stem}-{n}", container, nodeName=node, **shared) for n, node in enumerate(nodes)]
        return evicted | {"created": ctx.fixtures.add(pods, ns)}

    return Work(
        summary=f"{plan.summary}, and start a test pod there that pulls it again"
        if cold
        else f"start test pods that ask the registry for the manifest of {image}",
        targets=plan.targets,
        objections=[*plan.objections, *guards.of_place(ctx, ns)],
        notes=plan.notes if cold else [],
        creates=[f"a test pod in {ns} on each selected node"],
        do=do,
    )
