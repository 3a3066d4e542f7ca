"""What a prediction of `rollout` takes for granted about the program, where no fact says."""

from chaoskube_faults._kube.model import Container, Workload, programs

from ..shared_rules.words import annotate
from .starting import impatient_probes, other_gate_of, unprobed_routes
from .stopping import ENOUGH_SECONDS, hook_of, lagging_routes, no_pre_stop_pause, publishes_not_ready_pods


def stops_on_sigterm(workload: Workload) -> str | None:
    if workload.facts.serves_after_sigterm is not None or not no_pre_stop_pause(workload):
        return None
    return (
        f"The server in {workload.title} stops taking requests as soon as it gets SIGTERM. If it keeps serving, say "
        f"for 10 s, {annotate('serves-after-sigterm', '10s')}."
    )


def finishes_its_requests(workload: Workload) -> str | None:
    if not workload.routes or workload.facts.finishes_requests is not None:
        return None
    if no_pre_stop_pause(workload) or publishes_not_ready_pods(workload):
        return None
    if workload.facts.longest_request is not None:
        return (
            f"No request is in flight at the moment when the server in {workload.title} exits. If it finishes open "
            f"requests before it exits, {annotate('finishes-requests', '"true"')}."
        )
    return (
        f"The server in {workload.title} finishes its open requests before it exits. If it does not, "
        f"{annotate('finishes-requests', '"false"')}."
    )


def hook_waits_long_enough(workload: Workload) -> str | None:
    for container in _on_the_way(workload):
        if not (hook := hook_of(workload, container)).is_pause_known and hook.pause < ENOUGH_SECONDS:
            return (
                f"The preStop hook of the container {container.name} in {workload.title} keeps it serving for at least "
                f"{ENOUGH_SECONDS} s, until its Service stops sending it requests. The manifest does not tell how long "
                "the hook runs."
            )
    return None


def background_sleep_is_no_pause(workload: Workload) -> str | None:
    if not any(hook_of(workload, container).sleeps_in_background for container in _on_the_way(workload)):
        return None
    return (
        f"The sleep that a preStop hook of {workload.title} starts in the background does not delay the stop, because "
        "the container runtime does not wait for it."
    )


def main_container_serves(workload: Workload) -> str | None:
    guessed = [route for route in workload.routes if not route.is_server_known]
    if not guessed or len(workload.pod.running_containers) == 1:
        return None
    return (
        f"In {workload.title}, it is the container {guessed[0].server.name} that serves port {guessed[0].port}. "
        "That is a guess, because no container declares or probes that port."
    )


def requests_pass_through(workload: Workload) -> str | None:
    if not (route := next((route for route in workload.routes if route.behind), None)):
        return None
    return (
        f"In {workload.title}, requests to the container {route.server.name} also pass through "
        f"{_names(list(route.behind))}, which must therefore keep running while the pod gets requests."
    )


def requests_pass_by(workload: Workload) -> str | None:
    used = _on_the_way(workload)
    unused = [found for found in workload.pod.containers if found not in used and not programs.is_helper(found)]
    if not used or not unused:
        return None
    return f"In {workload.title}, no request passes through {_names(unused)}, so no preStop sleep is needed there."


def takes_time_to_listen(workload: Workload) -> str | None:
    if not (routes := unprobed_routes(workload)):
        return None
    if gate := other_gate_of(workload, routes[0]):
        return (
            f"Although {workload.title} has no readiness probe, a new pod does not become Ready until its server "
            f"listens, because {gate} holds it back."
        )
    if workload.facts.starts_in is not None:
        return None
    return (
        f"The server in {workload.title} takes more than a second to start listening. If it is quicker, say 500 ms, "
        f"{annotate('starts-in', '500ms')}."
    )


def fails_probes_while_starting(workload: Workload) -> str | None:
    if not (found := next(impatient_probes(workload), None)):
        return None
    fails = f"The container {found.container.name} of {workload.title} fails its {found.probe}"
    if found.is_start_stated:
        return f"{fails} until it has finished starting."
    return (
        f"{fails} for the first {found.start:g} s, which is the initial delay of its readiness probe. If it starts "
        f"sooner, say in 5 s, {annotate('starts-in', '5s')}."
    )


def clients_avoid_stopping_pods(workload: Workload) -> str | None:
    headless = [service for service in workload.services if service.is_headless and service.tcp_ports]
    if workload.routes or not headless or workload.replicas == 1:
        return None
    return (
        f"Clients that reach {workload.title} through the headless {headless[0].title} try another pod when one stops."
    )


def facts_still_hold(workload: Workload) -> str | None:
    if not (image := workload.other_image_of_its_facts):
        return None
    return (
        f"The image that {workload.title} runs now starts and stops as {image} did, on which its chaoskube-faults/ "
        "settings were measured. To measure them again, run the audit with --prove on the real image."
    )


def _on_the_way(workload: Workload) -> list[Container]:
    return [container for route in lagging_routes(workload) for container in route.containers]


def _names(containers: list[Container]) -> str:
    return f"the container{'s' if containers[1:] else ''} {' and '.join(container.name for container in containers)}"


ABOUT_THE_PROGRAM = (
    stops_on_sigterm,
    finishes_its_requests,
    hook_waits_long_enough,
    background_sleep_is_no_pause,
    main_container_serves,
    requests_pass_through,
    requests_pass_by,
    takes_time_to_listen,
    fails_probes_while_starting,
    clients_avoid_stopping_pods,
    facts_still_hold,
)
