"""Works out what a stand-in can run of a container's hook: the sleeps that do not depend on the real program."""

import math
import re
import shlex
from pathlib import PurePosixPath
from typing import NamedTuple

from chaoskube_faults._kube import Json

_SHELLS = ("sh", "bash", "ash", "dash")
_HARMLESS = ("echo", "printf", "true", ":", "date", "set", "touch", "exit")
_BRANCHING = ("while", "until", "for", "if", "case", "||", "&", "(", "{")
_UNITS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}


class Sleeps(NamedTuple):
    seconds: float = 0  # of all that are sure to run
    at_first: float = 0  # of those before any other command, which might stop the server
    are_all: bool = True  # the hook does nothing else that takes time


def sleeps_in(hook: Json, container: Json) -> Sleeps:
    if not hook or "tcpSocket" in hook:  # the kubelet fails a tcpSocket hook at once
        return Sleeps()
    if "sleep" in hook:
        return Sleeps(hook["sleep"]["seconds"], hook["sleep"]["seconds"])
    if "exec" not in hook:
        return Sleeps(are_all=False)
    variables: dict[str, str] = {}
    commands = [list(map(str, hook["exec"].get("command", ())))]
    match commands[0]:
        case [shell, *_, flags, script] if PurePosixPath(shell).name in _SHELLS and re.fullmatch(r"-\w*c\w*", flags):
            variables = {found["name"]: str(found["value"]) for found in container.get("env", ()) if "value" in found}
            commands = _commands_in(script)
    found = Sleeps()
    for program, *arguments in filter(None, commands):
        if any(word in _BRANCHING for word in [program, *arguments]):
            return found._replace(are_all=False)
        name = PurePosixPath(program).name
        if name == "sleep" and (seconds := _seconds(arguments, variables)) is not None:
            found = Sleeps(found.seconds + seconds, found.at_first + (seconds if found.are_all else 0), found.are_all)
        elif name not in _HARMLESS:
            found = found._replace(are_all=False)
    return found


def _commands_in(script: str) -> list[list[str]]:
    words = shlex.shlex(re.sub(r"(?m)^\s*#.*", "", script).replace("\n", " ; "), posix=True, punctuation_chars=True)
    words.whitespace_split, words.commenters = True, ""
    commands: list[list[str]] = [[]]
    try:
        for word in words:
            if word in (";", "&&", "|"):
                commands.append([])
            elif commands[-1] or word != "exec":
                commands[-1].append(word)
    except ValueError:  # a quote that is not closed
        return [[script]]
    return commands


def _seconds(arguments: list[str], variables: dict[str, str]) -> float | None:
    text = re.sub(r"\$\{?(\w+)\}?", lambda match: variables.get(match[1], "?"), " ".join(arguments))
    if text in ("inf", "infinity"):
        return math.inf
    match = re.fullmatch(r"(\d*\.?\d+)([smhd]?)", text)
    return float(match[1]) * _UNITS[match[2]] if match else None
