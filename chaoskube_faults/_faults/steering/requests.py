"""Carries what any terminal asks of a run. A request and its answer are annotations on one of the run's records.

The runner does the work, so that its guards apply and its journal tells of it. docs/formats.md has the format.
"""

import json
import secrets
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass, field

from chaoskube_faults._faults import FaultError
from chaoskube_faults._inputs import Refused
from chaoskube_faults._inputs.redaction import OUTPUT
from chaoskube_faults._kube import Api, ApiError, Json, Query, View, kube, log, objects, record, tolerating
from chaoskube_shared.stored import read

ADJUST, NOTE, STOP = "adjust", "note", "stop"
_REQUEST = "chaoskube-faults/request-"
_ANSWER = "chaoskube-faults/answer-"
_ANSWER_SECONDS = 45


@dataclass(frozen=True, kw_only=True)
class RunRequest:
    version: int = 1
    kind: str
    by: str
    fields: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class RunAnswer:
    version: int = 1
    done: bool
    text: str


def post(api: Api, name: str, request: RunRequest) -> str:
    """Leave a request on the record `name`, and return the request's id."""
    _annotate(api, name, {_REQUEST + (token := secrets.token_hex(4)): json.dumps(asdict(request))})
    return token


def ask(api: Api, name: str, request: RunRequest) -> str:
    """Send a request, and return what the run did. Raise `Refused` if it did nothing."""

    def is_settled(found: list[Json]) -> bool:
        return not found or _ANSWER + token in objects.annotations_of(found[0])

    token = post(api, name, request)
    try:
        with View(api, Query.named(kube.CLUSTER_ROLES, name)) as view:
            if not view.until(is_settled, _ANSWER_SECONDS):
                raise Refused(
                    f"The chaoskube-faults process that started {name} did not answer within {_ANSWER_SECONDS} s. "
                    "Check with `chaoskube-faults status` whether it still runs, and whether the change was made."
                )
            if not (found := view.lists()[0]):
                raise Refused(
                    f"The fault or run {name} ended before it could answer your request. See what is still active "
                    "with `chaoskube-faults status`."
                )
    finally:
        _annotate(api, name, {_REQUEST + token: None, _ANSWER + token: None})
    answer = read(RunAnswer, json.loads(objects.annotations_of(found[0])[_ANSWER + token]))
    if not answer.done:
        raise Refused(answer.text)
    return answer.text


def _annotate(api: Api, name: str, annotations: dict[str, str | None]) -> None:
    with tolerating(404):
        api.patch(kube.CLUSTER_ROLES.at(name=name), {"metadata": {"annotations": annotations}})


class RequestListener:
    """This answers the requests on one record, in the runner."""

    def __init__(self, api: Api, name: str, handle: Callable[[RunRequest], str]) -> None:
        self._api = api
        self._name = name
        self._handle = handle
        self._seen: set[str] = set()
        self.is_deleted = False

    def listen(self, until: threading.Event) -> None:
        while not until.is_set():
            with (
                suppress(ApiError),
                View(self._api, Query.named(kube.CLUSTER_ROLES, self._name), listener=self._notice),
            ):
                until.wait()
            until.wait(record.BEAT_SECONDS)

    def _notice(self, record_role: Json, gone: bool) -> None:
        self.is_deleted |= gone or objects.is_terminating(record_role)
        for key, text in objects.annotations_of(record_role).items():
            if key.startswith(_REQUEST) and key not in self._seen:
                self._seen.add(key)
                threading.Thread(target=self._answer, args=(key.removeprefix(_REQUEST), text), daemon=True).start()

    def _answer(self, token: str, text: str) -> None:
        try:
            answer = RunAnswer(done=True, text=self._handle(read(RunRequest, json.loads(text))))
        except (Refused, FaultError, ApiError, ValueError) as error:
            answer = RunAnswer(done=False, text=str(error))
        try:
            written = json.dumps(OUTPUT(asdict(answer)))
            _annotate(self._api, self._name, {_REQUEST + token: None, _ANSWER + token: written})
        except ApiError as error:
            log.warning(
                "A `chaoskube-faults adjust`, `note` or `cleanup` command in another terminal could not be sent its "
                "answer: %s",
                error,
            )
