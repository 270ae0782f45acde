"""Users' text and results, made safe to show."""

import json
import re
from typing import Any

# Control characters, halves of characters, and the marks that reorder the text around them.
_UNPRINTABLE = re.compile("[\0-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(value: object) -> str:
    """The value's text on one line, with an escape for each character that a terminal would act on."""
    return _UNPRINTABLE.sub(lambda match: match[0].encode("unicode_escape").decode(), str(value))


def json_values(result: dict[str, Any]) -> dict[str, Any]:
    """A result in the types that JSON has. NaN and infinity become None."""
    return json.loads(json.dumps(result, default=str), parse_constant=lambda _: None)
