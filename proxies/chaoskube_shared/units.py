"""Reads and formats times, rates, sizes and shares as people write them."""

import math
import re

_NUMBER = r"(\d+(?:\.\d*)?|\.\d+)"
_SECONDS = {"ms": 0.001, "s": 1, "sec": 1, "second": 1, "m": 60, "min": 60, "minute": 60, "h": 3600, "hour": 3600}
_TIME_PART = re.compile(rf"{_NUMBER}\s*(ms|sec(?:ond)?|min(?:ute)?|hour|s|m|h)(?:(?<=[cdner])s)?\s*")
_AMOUNT = re.compile(rf"{_NUMBER}\s*([kmg]i?)?(bits?|bytes?|b)?(\s*/\s*s(?:ec)?|ps)?", re.IGNORECASE)
_RATE_HELP = "give a rate with its unit, such as 512kbit/s, 256KiB/s or 10MB/s"


def parse_seconds(value: object) -> float:
    text = _text(value).lower()
    if text.startswith("-"):
        raise ValueError("a time cannot be negative")
    if isinstance(value, float) or re.fullmatch(_NUMBER, text):
        seconds = float(text)
    elif text and not _TIME_PART.sub("", text):
        seconds = sum(float(number) * _SECONDS[unit] for number, unit in _TIME_PART.findall(text))
    else:
        raise ValueError("give seconds, or a time such as 500ms, 30s or 1m30s")
    if not math.isfinite(seconds):
        raise ValueError("a time must be finite")
    return seconds


def parse_rate(value: object) -> float:
    """Return a rate in bytes a second."""
    match = _AMOUNT.fullmatch(_text(value))
    if not match or not (match[3] and match[4]):
        raise ValueError(_RATE_HELP)
    if match[3] == "b" and match[4].lower() != "ps":
        raise ValueError("a small b is used for both bits and bytes: write bit/s or B/s")
    if match[3] == "B" and match[4] == "PS":
        raise ValueError("BPS in capitals is used for both bits and bytes: write bit/s or B/s")
    rate = _scaled(match) / (8 if match[3] == "b" or match[3].lower().startswith("bit") else 1)
    if not 1 <= rate < math.inf:
        raise ValueError("a rate must be at least 1 B/s")
    return rate


def parse_size(value: object) -> int:
    match = _AMOUNT.fullmatch(_text(value))
    if not match or match[4] or (match[3] or "").lower().startswith("bit"):
        raise ValueError("give bytes, or a size such as 64KiB or 2MB")
    return round(_scaled(match))


def parse_share(value: object) -> float:
    if match := re.fullmatch(r"(\d*\.?\d+(?:e-\d+)?)\s*(%?)", str(value).strip()):
        share = float(match[1]) / (100 if match[2] else 1)
        if 0 < share <= 1:
            return share
    raise ValueError("give a share above 0, as a fraction such as 0.25 or with its sign, such as 25%")


def checked_rate(value: object) -> str:
    """Check a rate, and return it as text, so that reports can use the user's unit."""
    parse_rate(value)
    return str(value).strip()


def _text(value: object) -> str:
    text = str(value).strip()
    if re.search(r"\d,\d", text):
        raise ValueError("a comma in a number is ambiguous: use a point for decimals, and no thousands separator")
    return text


def _scaled(match: re.Match[str]) -> float:
    prefix = (match[2] or "").lower()
    base = 1024 if prefix.endswith("i") else 1000
    return float(float(match[1]) * base ** (" kmg".index(prefix[:1] or " ")))


def format_seconds(seconds: float) -> str:
    if 0 < seconds < 1:
        return f"{seconds * 1000:.0f}ms"
    if seconds < 120:
        return f"{round(seconds, 1):g}s"
    hours, rest = divmod(round(seconds), 3600)
    return "".join(f"{n}{unit}" for n, unit in [(hours, "h"), (rest // 60, "m"), (rest % 60, "s")] if n)


def format_rate(rate: float, like: str = "") -> str:
    """Format a rate in bits or bytes, decimal or binary, as the rate `like` is written."""
    match = _AMOUNT.fullmatch(like.strip())
    unit = (match and match[3]) or "bit"
    in_bits = unit == "b" or unit.lower().startswith("bit")
    binary = bool(match and (match[2] or "").lower().endswith("i"))
    return _with_prefix(rate * (8 if in_bits else 1), binary=binary) + ("bit/s" if in_bits else "B/s")


def format_size(size: float) -> str:
    return _with_prefix(size, binary=True) + "B"


def _with_prefix(amount: float, *, binary: bool) -> str:
    base, prefixes = (1024, ["", "Ki", "Mi", "Gi"]) if binary else (1000, ["", "k", "M", "G"])
    power = min(int(math.log(max(amount, 1), base) + 1e-9), len(prefixes) - 1)
    return f"{float(f'{amount / base**power:.3g}'):g} {prefixes[power]}"
