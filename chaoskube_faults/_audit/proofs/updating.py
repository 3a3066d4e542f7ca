"""The program that asks a sandbox's API server whether it would update each object from one version to the next.

It gets the objects as they are written, since a twin differs in fields that cannot be changed.
"""

import json
import re
from http import HTTPStatus
from pathlib import Path

from chaoskube_faults._inputs import Missing
from chaoskube_faults._kube import Api, ApiError, Json, kube, tolerating
from chaoskube_faults._kube.client.connect import connect
from chaoskube_faults._kube.discovery import find_kind

_QUOTED_OBJECT = re.compile(r"Invalid value: [^ ]*\{.*\}: ", re.DOTALL)  # a pod template may hold a password


def refusal_of(api: Api, before: Json, after: Json) -> str | None:
    """Return why the API server refuses the update, if it does so both for an apply and for a replacement."""
    try:
        resource, ns = find_kind(api, after).resource, after["metadata"].get("namespace") or "default"
    except Missing:
        return None
    with tolerating(409):
        api.create(kube.NAMESPACES, {"metadata": {"name": ns}})
    with tolerating(409):  # a pod would have to wait for it
        account = before.get("spec", {}).get("serviceAccountName") or "default"
        api.create(kube.SERVICE_ACCOUNTS, {"metadata": {"name": account, "namespace": ns}})
    path = resource.at(ns, after["metadata"]["name"])
    try:
        api.patch(path, before, kube.APPLY_PATCH, fieldManager="sandbox", force="true")
    except ApiError as error:
        if error.status == HTTPStatus.UNPROCESSABLE_ENTITY and after["kind"] == kube.SERVICES.kind:
            return None  # its address is of another cluster
        if error.status != HTTPStatus.UNPROCESSABLE_ENTITY:
            raise  # or else the base could not be installed, and this is the first installation
    try:
        api.patch(path, after, kube.APPLY_PATCH, fieldManager="sandbox", force="true", dryRun="All")
    except ApiError as error:
        if error.status != HTTPStatus.UNPROCESSABLE_ENTITY:
            raise
        with tolerating(404, HTTPStatus.UNPROCESSABLE_ENTITY):
            api.request("PUT", path, after, dryRun="All")
            return None
        return _QUOTED_OBJECT.sub("", str(error))
    return None


def main(request: str, answer: str) -> None:
    api, answers = connect(), []
    for before, after in json.loads(Path(request).read_text()):
        try:
            answers.append(["deviated" if (refusal := refusal_of(api, before, after)) else "held", refusal])
        except ApiError as error:
            answers.append(["inconclusive", _QUOTED_OBJECT.sub("", str(error))])
    Path(answer).write_text(json.dumps(answers))
