"""Watches pods, claims, nodes and warnings, for the report's timeline.

Times are when a watch told us, by the runner's clock, because the objects' own stamps have whole seconds.
"""

import time

from chaoskube_faults._kube import Json, Query, kube, objects, pulls
from chaoskube_faults._kube.client.connect import Cluster
from chaoskube_faults._kube.permissions import needs
from chaoskube_faults._kube.pod_state import TERMINATING, WITHOUT_NODE, State, state_of
from chaoskube_faults._kube.workloads import event_query, slim_pod
from chaoskube_faults._runs.result import Timeline

from .lanes import CALM, Lane
from .overview import Overview, is_warning, node_phase

TO_GATHER_EVIDENCE = needs("target", "list watch", kube.PODS, kube.CLAIMS, kube.EVENTS, kube.ENDPOINT_SLICES)
TO_GATHER_EVIDENCE |= needs("cluster", "list watch", kube.NODES)
MAX_LANES = 1000
_MAX_TRACKED = 50_000
_PHASES = {
    **dict.fromkeys(WITHOUT_NODE, "scheduling"),
    **dict.fromkeys(TERMINATING, "termination"),
    State.PULL_FAILED: "pull-failed",
    State.READY: "running",
    State.FINISHED: None,
}
_STAND_INS = "chaoskube-faults/stand-ins"  # the images of a pod that are not the real ones
_NOTICEABLE_ADMISSION = 1.5


class TimelineRecorder(Overview):
    def __init__(self, api: Cluster, namespaces: list[str]) -> None:
        super().__init__(api, namespaces)
        self._lanes: dict[str, Lane] = {}
        self._claims_of: dict[str, list[str]] = {}
        self._pulling: dict[str, float] = {}
        self.stand_ins: set[str] = set()
        self.saw_real_images = False
        self.cordoned: dict[str, bool] = {}  # the nodes that were cordoned during the run, and whether they still are
        self._was_open: set[str] = set()

    def timeline(self) -> Timeline:
        end, lanes = time.time(), list(self._lanes.copy().values())
        pending = {lane.name: lane.spans(end) for lane in lanes if lane.kind == "claim"}
        for uid, lane in self._lanes.copy().items():
            waits = [span for name in self._claims_of.get(uid, ()) for span in pending.get(name, ())]
            lane.overlays += [(start, stop, "volume") for start, stop, phase in waits if phase == "volume"]
            if uid in self._pulling:
                lane.overlays.append((self._pulling[uid], end, "pulling"))
        rows = [lane.result(end) for lane in lanes]
        rows.sort(key=lambda row: (not row["warnings"], all(phase["phase"] in CALM for phase in row["phases"])))
        return {"began": self.began, "ended": end, "lanes": rows[:MAX_LANES], "omitted": max(len(rows) - MAX_LANES, 0)}

    def _queries(self, ns: str) -> list[Query]:
        return [Query(kube.PODS, ns, keep=_keep_pod), Query(kube.CLAIMS, ns), event_query(ns)]

    def _notice(self, item: Json, gone: bool) -> None:
        super()._notice(item, gone)
        if item["kind"] == "Event":
            if not gone and self._is_recent(item):
                self._notice_event(item)
            return
        now, lane = time.time(), self._lane(item["kind"], item["metadata"])
        if not lane.changes and objects.created_at(item) < int(self.began + self._api.clock_skew):
            now = self.began
        elif not lane.changes and item["kind"] == "Pod":
            asked = item["asked"] - self._api.clock_skew
            if now - asked > _NOTICEABLE_ADMISSION:
                lane.enter(max(asked + 0.5, self.began), "admission")
        if item["kind"] == "Pod":
            lane.node, self._claims_of[item["metadata"]["uid"]] = item["spec"].get("nodeName"), item["claims"]
            self.stand_ins.update(item["stand_ins"])
            self.saw_real_images |= not item["stand_ins"]
            phase = _pod_phase(item, was_ready=any(phase == "running" for _, phase in lane.changes))
        elif item["kind"] == "Node":
            self._notice_cordon(objects.name_of(item), bool(item["spec"].get("unschedulable")) and not gone)
            phase = node_phase(item)
        else:
            phase = "bound" if item["status"].get("phase") == "Bound" else "volume"
        lane.enter(now, None if gone else phase)

    def _notice_cordon(self, node: str, is_cordoned: bool) -> None:
        if node in self.cordoned or (is_cordoned and node in self._was_open):
            self.cordoned[node] = is_cordoned
        elif not is_cordoned:
            self._was_open.add(node)

    def _notice_event(self, event: Json) -> None:
        subject, now = event["involvedObject"], time.time()
        uid = subject.get("uid", "")
        if event.get("reason") == "Pulling":
            self._pulling[uid] = now
        elif pull := pulls.finished_pull(event):
            start = now - pull.download
            self._pulling.pop(uid, None)
            self._lane("Pod", subject).overlay((start - pull.queued, start, "queue"), (start, now, "download"))
        elif pulls.is_failure(event) and uid in self._pulling:
            self._lane("Pod", subject).overlay((self._pulling.pop(uid), now, "pull-failed"))
        if is_warning(event):
            self._lane(subject.get("kind", ""), subject).warn(now, event.get("reason", ""), event.get("message", ""))

    def _lane(self, kind: str, metadata: Json) -> Lane:
        word = "claim" if kind == "PersistentVolumeClaim" else kind.lower()
        lane = Lane(word, f"{metadata.get('namespace', '')}/{metadata.get('name')}".lstrip("/"))
        uid = metadata.get("uid", "")
        return self._lanes.setdefault(uid, lane) if len(self._lanes) < _MAX_TRACKED else self._lanes.get(uid, lane)


def _keep_pod(pod: Json) -> Json:
    """Keep what the timeline needs. A field manager's time is stamped before admission, so it dates the request."""
    metadata = pod["metadata"]
    stamps = [entry["time"] for entry in metadata.get("managedFields", ()) if "time" in entry]
    claims = [
        volume.get("persistentVolumeClaim", {}).get("claimName") or f"{metadata['name']}-{volume['name']}"
        for volume in pod["spec"].get("volumes", ())
        if volume.keys() & {"persistentVolumeClaim", "ephemeral"}
    ]
    asked = objects.epoch(min([*stamps, metadata["creationTimestamp"]]))
    return slim_pod(pod) | {
        "asked": asked,
        "claims": [f"{metadata['namespace']}/{name}" for name in claims],
        "stand_ins": list(filter(None, objects.annotations_of(pod).get(_STAND_INS, "").split(","))),
    }


def _pod_phase(pod: Json, *, was_ready: bool) -> str | None:
    return _PHASES.get(state_of(pod), "unhealthy" if was_ready else "start")
