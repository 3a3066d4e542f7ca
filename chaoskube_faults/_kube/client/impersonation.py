"""Turns a kubeconfig's `as`, `as-uid`, `as-groups` and `as-user-extra` into headers, which the Python client omits."""

import re
from dataclasses import dataclass
from urllib.parse import quote

from urllib3 import HTTPHeaderDict

from chaoskube_faults._inputs import Refused
from chaoskube_shared.kube import Json


@dataclass(frozen=True)
class Impersonation:
    user: str | None = None
    headers: tuple[tuple[str, str], ...] = ()

    def http_headers(self) -> HTTPHeaderDict:
        """Return one header for each value. The API server would read a list with commas as one group's name."""
        # It expects UTF-8, and `http.client` encodes a header as Latin-1.
        return HTTPHeaderDict([(name, value.encode().decode("latin-1")) for name, value in self.headers])


def impersonation_of(user: Json, context: str) -> Impersonation:
    """Read it from a kubeconfig's user. What cannot be sent is refused, so that nobody acts with their own rights."""
    extra = user.get("as-user-extra", {})
    lists = {"User": [user["as"]] if "as" in user else [], "Uid": [user["as-uid"]] if "as-uid" in user else []}
    lists["Group"] = user.get("as-groups", [])
    if isinstance(extra, dict):
        lists |= {f"Extra-{quote(str(key), safe='')}": values for key, values in extra.items()}
    if not isinstance(extra, dict) or not all(map(_is_list_of_names, lists.values())):
        raise Refused(
            f"The user of the context {context} has an impersonation that cannot be sent. `as` and `as-uid` take one "
            "line of text, `as-groups` a list of such lines, and `as-user-extra` a mapping to such lists."
        )
    headers = tuple((f"Impersonate-{name}", value) for name, values in lists.items() for value in values)
    if headers and "as" not in user:
        raise Refused(
            f"The user of the context {context} has `as-uid`, `as-groups` or `as-user-extra`, but no `as`. "
            "Add the name of the user to impersonate."
        )
    return Impersonation(user.get("as"), headers)


def _is_list_of_names(values: object) -> bool:
    return isinstance(values, list) and all(
        isinstance(value, str) and value.strip() and not re.search(r"[\x00-\x1f\x7f]", value) for value in values
    )
