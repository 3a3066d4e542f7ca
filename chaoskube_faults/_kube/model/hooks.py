"""How long a lifecycle hook runs, as far as its text tells. What it does not tell is never turned into a number."""

import math
import re
import shlex
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from chaoskube_shared.kube import Json

_SHELLS = {"sh", "bash", "ash", "dash", "zsh"}
_INSTANT = {"echo", "printf", "true", ":", "touch", "rm", "mkdir", "date", "set", "export", "cd", "exit"}
_OPENING, _CLOSING = {"while", "until", "for", "if", "case", "{", "("}, {"done", "fi", "esac", "}", ")"}
_OPERATORS = ";&|()\n"
_UNITS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}
_COMMENT_OR_REDIRECTION = re.compile(r"(?<!\S)#.*|(?:(?<!\S)[\d&])?>>?\s*(?:&\d|[^\s;&|)\"']+)")
_VARIABLE = re.compile(r"\$(\w+)|\$\{(\w+)(?::?-([\w.]+))?\}")
_ENDLESS_LOOP = re.compile(r"\s*while (true|:)\s*[;\n](?!.*\b(break|exit)\b)", re.DOTALL)
_STOPS_THE_SERVER = re.compile(
    r"(kill|pkill|killall)( -(s )?(SIG)?(TERM|QUIT|INT|KILL|15|9|3|2))?( -f)? [^-].*"
    r"|(nginx|openresty) .*-s (quit|stop)\b.*"
    r"|(apache2?ctl|httpd) (-k )?(graceful-)?stop"
)


@dataclass(frozen=True)
class Hook:
    seconds: float = 0  # the least that it runs, which is infinite if it never ends
    pause: float = 0  # the part of that before it stops the server itself
    is_known: bool = True  # or else it may run for longer
    signal: str | None = None  # the command with which it stops the server
    is_pause_known: bool = True
    sleeps_in_background: bool = False

    def then_sleep(self, seconds: float) -> "Hook":
        return replace(self, seconds=self.seconds + seconds, pause=self.pause + (0 if self.signal else seconds))

    def then_unknown(self) -> "Hook":
        return replace(self, is_known=False, is_pause_known=self.is_pause_known and bool(self.signal))


def read_hook(handler: Json, variables: Mapping[str, str | None]) -> Hook:
    """Read a handler. A variable whose value is not in the manifest is None."""
    if "sleep" in handler:
        return Hook().then_sleep(handler["sleep"]["seconds"])
    if "httpGet" in handler:
        return Hook().then_unknown()
    # The kubelet does not run a tcpSocket handler. It runs a command with no shell, and expands no $(NAME) in it.
    words = _unwrapped(handler.get("exec", {}).get("command", []))
    if not words or words[0].startswith("sleep "):
        return Hook()
    flag = next((index for index, word in enumerate(words[:-1]) if re.fullmatch(r"-[a-z]*c[a-z]*", word)), None)
    if words[0] in _SHELLS and flag:
        return _read_script(words[flag + 1], variables)
    if words[0] in _SHELLS and words[1:] and words[1].startswith("sleep "):  # without -c it looks for such a file
        return Hook()
    if words[0] == "sleep":
        return Hook().then_sleep(_seconds_of(words[1:]) or 0)
    return _after(Hook(), words)


def _read_script(script: str, variables: Mapping[str, str | None]) -> Hook:
    def expand(match: re.Match[str]) -> str:
        value = variables.get(match[1] or match[2], match[3])
        return value if value and re.fullmatch(r"[\w.]+", value) else match[0]

    if _ENDLESS_LOOP.match(script):
        return Hook().then_sleep(math.inf)
    try:
        commands = list(_commands(_VARIABLE.sub(expand, _COMMENT_OR_REDIRECTION.sub("", script))))
    except ValueError:
        return Hook().then_unknown()
    hook, is_awaited = Hook(), any(words[0] == "wait" for words, _, _ in commands)
    for words, is_certain, is_in_background in commands:
        if words[0] in _INSTANT or (is_in_background and not is_awaited):
            hook = replace(hook, sleeps_in_background=hook.sleeps_in_background or words[0] == "sleep")
        else:
            hook = _after(hook, words) if is_certain and not is_in_background else hook.then_unknown()
    return hook


def _commands(script: str) -> Iterator[tuple[list[str], bool, bool]]:
    """Yield each command's words, whether it runs exactly once, and whether it runs in the background."""
    lexer = shlex.shlex(script.replace("\\\n", " ") + "\n", posix=True, punctuation_chars=_OPERATORS)
    lexer.whitespace, lexer.whitespace_split, lexer.commenters = " \t\r", True, ""
    words: list[str] = []
    depth, before = 0, ""
    for token in lexer:
        if not token or token.strip(_OPERATORS):
            words.append(token)
            continue
        keywords = [word for word in words if word not in ("then", "do", "else")][:1]
        depth += sum((word in _OPENING) - (word in _CLOSING) for word in keywords)
        if words := _unwrapped(words):
            yield words, depth <= 0 and before != "||", token.strip("\n") == "&"
        depth += token.count("(") - token.count(")")
        words, before = [], token.strip("\n")


def _after(hook: Hook, words: list[str]) -> Hook:
    """Return the hook with one more command at its end."""
    if words[0] in _INSTANT:
        return hook
    if words[0] == "sleep" and (seconds := _seconds_of(words[1:])) is not None:
        return hook.then_sleep(seconds)
    if words == ["tail", "-f", "/dev/null"]:
        return hook.then_sleep(math.inf)
    if _STOPS_THE_SERVER.fullmatch(command := " ".join(words)):
        return replace(hook, signal=hook.signal or command)
    return hook.then_unknown()


def _unwrapped(words: list[str]) -> list[str]:
    """Return a command with the bare name of its program first."""
    while words and (name := words[0].rpartition("/")[2]) in ("exec", "env", "busybox"):
        words = words[1:]
    return [name, *words[1:]] if words else []


def _seconds_of(arguments: list[str]) -> float | None:
    """Add up the arguments of `sleep`, or return None if one is not a time."""
    times = [re.fullmatch(r"(\d*\.?\d+|inf|infinity)([smhd]?)", argument) for argument in arguments]
    return sum(float(time[1]) * _UNITS[time[2]] for time in times if time) if all(times) else None
