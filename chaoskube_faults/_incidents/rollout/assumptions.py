"""What a prediction of `rollout` takes for granted about the program, where no fact says."""

from chaoskube_faults._kube.model import Container, Workload, programs

from .starting import impatient_probes, other_gate_of, unprobed_routes
from .stopping import ENOUGH_SECONDS, hook_of, lagging_routes, no_pre_stop_pause, publishes_not_ready_pods


def stops_on_sigterm(workload: Workload) -> str | None:
    if workload.facts.serves_after_sigterm is not None or not no_pre_stop_pause(workload):
        return None
    return "The server stops taking requests as soon as it is told to stop. If not, state serves-after-sigterm."


def finishes_its_requests(workload: Workload) -> str | None:
    if not workload.routes or workload.facts.finishes_requests is not None:
        return None
    if no_pre_stop_pause(workload) or publishes_not_ready_pods(workload):
        return None
    if workload.facts.longest_request is not None:
        return "No request is in flight when the server exits. If it finishes those, state finishes-requests."
    return "The server finishes the requests in flight when it stops. If not, state finishes-requests."


def hook_waits_long_enough(workload: Workload) -> str | None:
    for container in _on_the_way(workload):
        if not (hook := hook_of(workload, container)).is_pause_known and hook.pause < ENOUGH_SECONDS:
            return (
                f"The preStop hook of {container.name} keeps it serving for {ENOUGH_SECONDS} s or more. "
                "Its text does not tell how long it runs."
            )
    return None


def background_sleep_is_no_pause(workload: Workload) -> str | None:
    if not any(hook_of(workload, container).sleeps_in_background for container in _on_the_way(workload)):
        return None
    return "The container runtime does not wait for what a hook leaves running in the background."


def main_container_serves(workload: Workload) -> str | None:
    guessed = [route for route in workload.routes if not route.is_server_known]
    if not guessed or len(workload.pod.running_containers) == 1:
        return None
    return f"The container {guessed[0].server.name} serves port {guessed[0].port}, which none declares or probes."


def requests_pass_through(workload: Workload) -> str | None:
    if not (route := next((route for route in workload.routes if route.behind), None)):
        return None
    return f"Requests to {route.server.name} also pass through {_names(list(route.behind))}."


def requests_pass_by(workload: Workload) -> str | None:
    used = _on_the_way(workload)
    unused = [found for found in workload.pod.containers if found not in used and not programs.is_helper(found)]
    return f"No request passes through {_names(unused)}." if used and unused else None


def takes_time_to_listen(workload: Workload) -> str | None:
    if not (routes := unprobed_routes(workload)):
        return None
    if gate := other_gate_of(workload, routes[0]):
        return f"{gate} keeps a new pod from being Ready until it listens."
    if workload.facts.starts_in is not None:
        return None
    return "The server takes more than a second to listen. If not, state starts-in."


def fails_probes_while_starting(workload: Workload) -> str | None:
    if not (found := next(impatient_probes(workload), None)):
        return None
    if found.is_start_stated:
        return f"{found.container.name} fails its {found.probe} until it serves."
    return f"{found.container.name} fails its {found.probe} for the first {found.start:g} s. If not, state starts-in."


def clients_avoid_stopping_pods(workload: Workload) -> str | None:
    headless = [service for service in workload.services if service.is_headless and service.tcp_ports]
    if workload.routes or not headless or workload.replicas == 1:
        return None
    return f"Clients of the headless {headless[0].title} try another pod when one stops."


def facts_still_hold(workload: Workload) -> str | None:
    image = workload.other_image_of_its_facts
    return f"The facts that were measured on {image} also hold for the image that it runs now." if image else None


def _on_the_way(workload: Workload) -> list[Container]:
    return [container for route in lagging_routes(workload) for container in route.containers]


def _names(containers: list[Container]) -> str:
    return " and ".join(container.name for container in containers)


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
