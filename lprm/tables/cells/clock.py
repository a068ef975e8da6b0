"""Times of day as people write them: "13:30", "1:30:05 PM", "13:30+02:00", "13:30 EST"."""

import math
import re

_CLOCK = re.compile(
    r"""(?P<hour>\d\d?) : (?P<minute>[0-5]\d) (?: : (?P<second>[0-5]\d|60) (?:[.,](?P<fraction>\d+))? )?
    \ ? (?:(?P<half>[ap])\.?m\b\.?)? \ ? (?P<zone>[a-z]{1,5})?
    \ ? (?:(?P<sign>[-+]) (?P<offset_hours>\d\d?) :? (?P<offset_minutes>\d\d)?)? (?:\ [a-z]{1,5} | \ ?[(\[].*[)\]])?""",
    re.VERBOSE | re.IGNORECASE | re.ASCII,
)
# Hours east of UTC. Where an abbreviation has several meanings, this is the most common one.
_ZONES = {"hst": -10, "akst": -9, "akdt": -8, "pst": -8, "pdt": -7, "mst": -7, "mdt": -6, "cst": -6, "cdt": -5}
_ZONES |= {"est": -5, "edt": -4, "brt": -3, "bst": 1, "west": 1, "cet": 1, "cest": 2, "eet": 2, "eest": 3, "msk": 3}
_ZONES |= {"z": 0, "utc": 0, "gmt": 0, "wet": 0}
_ZONES |= {"sgt": 8, "hkt": 8, "awst": 8, "jst": 9, "kst": 9, "aest": 10, "aedt": 11, "nzst": 12, "nzdt": 13}
_ZONE_MINUTES = {name: 60 * hours for name, hours in _ZONES.items()} | {"ist": 330, "acst": 570, "acdt": 630}


def milliseconds(text: str) -> tuple[float, float]:
    """The time after midnight as it is written, and its offset from UTC.

    Both are NaN if the text is no time, and the offset if it states none or an unknown zone.
    """
    if not (match := _CLOCK.fullmatch(text)) or (hour := int(match["hour"])) > 24:
        return math.nan, math.nan
    if match["half"] and hour <= 12:
        hour = hour % 12 + 12 * (match["half"].lower() == "p")
    offset = _ZONE_MINUTES.get((match["zone"] or "").lower(), math.nan)
    if match["sign"]:
        offset = int(match["sign"] + "1") * (60 * int(match["offset_hours"]) + int(match["offset_minutes"] or 0))
    seconds = 60 * (60 * hour + int(match["minute"])) + int(match["second"] or 0)
    return 1000.0 * seconds + int((match["fraction"] or "")[:3].ljust(3, "0")), 60_000.0 * offset


def names_utc(text: str) -> bool:
    """Whether a date ends in "Z" or "UTC". "+00:00" and "GMT" may be the winter time of London."""
    return text.upper().endswith(("Z", "UTC"))
