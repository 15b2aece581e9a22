"""Read availability from a field. A finding needs an explicit field, while a hint is enough to prevent one."""

import re
from functools import lru_cache

BOOLEAN_BY_TEXT = {"true": True, "yes": True, "false": False, "no": False}

_AVAILABILITY_KEY = re.compile(r"(?:is )?(?:(un)?available|availability|in stock|(out of stock|sold out)|bookable)")
_AVAILABILITY_BY_TEXT = {
    **dict.fromkeys(("available", "in stock", "on sale"), True),
    **dict.fromkeys(("unavailable", "not available", "out of stock", "sold out", "fully booked"), False),
}
_STOCK_KEY = re.compile(
    r"(?:(?:in )?stock|inventory)(?: count| level| quantity)?|(?:quantity|units) (?:available|in stock)"
    r"|(?:seats|spots|spaces|places|rooms|tickets|units) (?:left|remaining)"
)
AVAILABILITY_HINT = re.compile(
    r"avail|stock|bookable|eligible|\baccept|^(?:is )?(?:open|free|active|enabled|allowed)$|left$|remaining|inventory"
    r"|^(?:qty|quantity|seats|spots|spaces|places|on hand)$"
)
UNAVAILABILITY_HINT = re.compile(
    r"(?i)\b(?:unavailable|not available|out of stock|sold out|(?:fully )?booked|taken|reserved|discontinued|retired"
    r"|cancell?ed|closed|blocked|busy|occupied|waitlist\w*|back ?order\w*|on leave|inactive|leased|expired"
    r"|not accepting|no (?:slots|availability|openings)|full(?=\W*\Z))\b"
)
_STATUS_KEY = re.compile(r"status|state|avail|stock|note|reason|slots|times|options|^$")


@lru_cache(maxsize=8_192)
def parse_availability(name: str, value: str) -> bool | None:
    """Return the availability that the field `name` states explicitly, or None."""
    value = value.lower().replace("_", " ")
    if (match := _AVAILABILITY_KEY.fullmatch(name)) and value in BOOLEAN_BY_TEXT:
        return BOOLEAN_BY_TEXT[value] != bool(match[1] or match[2])
    if value.isdecimal() and _STOCK_KEY.fullmatch(name):
        return bool(value.strip("0"))
    return _AVAILABILITY_BY_TEXT.get(value)


@lru_cache(maxsize=8_192)
def may_be_unavailable(name: str, value: str) -> bool:
    """Return whether the field `name` states or suggests that its record is unavailable."""
    if (is_available := parse_availability(name, value)) is not None:
        return not is_available
    value = value.lower().replace("_", " ")
    if UNAVAILABILITY_HINT.search(name):
        return value in ("true", "yes")
    if AVAILABILITY_HINT.search(name) and not name.startswith("by ") and value in ("false", "no", "0"):
        return True
    return bool(_STATUS_KEY.search(name) and UNAVAILABILITY_HINT.search(value))
