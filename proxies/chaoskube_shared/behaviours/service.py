"""Leads a Service's connections to the proxy, by rewriting its EndpointSlices as they are written.

The Service itself is not touched. So the controller's next write puts all right, even if the proxy has died.
"""

from dataclasses import dataclass

from ..admission import AdmissionState, Admit, Answer, Behaviour, Call
from ..kube import SERVICES, Json
from ..lines import EndReason
from ..view import Query

FIRST_PORT = 20000  # the proxy's, for the Service's first. Outgoing connections take theirs from 32768 on.
OWN_ADDRESS = "address"  # the proxy's, in its state's memory


@dataclass(frozen=True, kw_only=True)
class ServiceDetour(Behaviour):
    ns: str
    service: str
    spec: Json  # the Service's
    outcome: str = ""  # `refuse`, `hang`, `reset` or an HTTP status. With none, answers are only delayed.

    @property
    def own_ports(self) -> dict[str, int]:
        """Return the proxy's port for each of the Service's, by name."""
        return {port.get("name", ""): FIRST_PORT + index for index, port in enumerate(self.spec["ports"])}

    async def answer(self, call: Call, state: AdmissionState) -> Answer:
        written = call.request["object"]
        if not state.in_force or not written.get("endpoints") or not written.get("ports"):
            return Admit()
        if any(port.get("name", "") not in self.own_ports for port in written["ports"]):
            return Admit()  # someone has changed the Service, which ends the fault
        ports = [port | {"port": self.own_ports[port.get("name", "")]} for port in written["ports"]]
        endpoints = [_led_to(state.memory[OWN_ADDRESS], endpoint) for endpoint in written["endpoints"]]
        changes = {"/ports": ports, "/endpoints": endpoints}
        return Admit([{"op": "add", "path": path, "value": value} for path, value in changes.items()])

    def relies_on(self) -> Query:
        return Query.named(SERVICES, self.service, self.ns)

    def disturbance(self, found: list[Json], state: AdmissionState) -> EndReason | None:
        if not found:
            return EndReason(f"someone deleted service/{self.service}", "overwrite")
        if any(found[0]["spec"].get(key) != self.spec[key] for key in ("selector", "ports")):
            return EndReason(f"someone changed the selector or the ports of service/{self.service}", "overwrite")
        return None


def _led_to(address: str, endpoint: Json) -> Json:
    """Keep an entry for each pod, so that whoever counts a Service's Ready pods still gets the true number."""
    kept = {key: endpoint[key] for key in ("addresses", "conditions", "targetRef") if key in endpoint}
    if endpoint["conditions"].get("ready"):
        return kept | {"addresses": [address]}
    # kube-proxy takes one entry for each address, so these keep their own. They do not serve on the proxy's ports.
    return kept | {"conditions": endpoint["conditions"] | {"serving": False}}
