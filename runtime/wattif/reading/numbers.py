"""Reads numbers as spreadsheets write them: decimal commas, and commas, points or spaces between thousands.

It is ours because Babel and `locale` must be told the locale, and a file doesn't say which it was saved in.
"""

import re
import unicodedata
from collections.abc import Iterable

from wattif.errors import InputError

_NUMBER = re.compile(r"([-+]?)([0-9.,][0-9.,' ]{0,60}?) ?([A-Za-z]{0,2}|[eE][-+]?[0-9]+)")
_SPACED_THOUSANDS = re.compile(r"[0-9]{1,3}(?:[ '][0-9]{3})+(?:[.,][0-9]+)?")
_EITHER_WAY = re.compile(r"[1-9][0-9]{0,2}[.,][0-9]{3}")
_SPELLINGS = {
    ".": re.compile(r"(?:[0-9]*|[1-9][0-9]{0,2}(?:,[0-9]{3})+)(?:\.[0-9]*)?"),
    ",": re.compile(r"(?:[0-9]*|[1-9][0-9]{0,2}(?:\.[0-9]{3})+)(?:,[0-9]+)?"),
}
_OTHER_MARK = {".": ",", ",": "."}


def decimal_marks(cells: Iterable[str]) -> set[str]:
    """The decimal marks that these cells prove to be in use. `1,5` proves one, and `1,500` doesn't."""
    found = set()
    for cell in cells:
        if match := _NUMBER.fullmatch(cell.strip()):
            marks = [mark for mark, spelling in _SPELLINGS.items() if spelling.fullmatch(match[2])]
            if len(marks) == 1:
                found.add(marks[0])
    return found


def plain_number(text: str, decimal_mark: str | None) -> str:
    """`text` with a decimal point and no grouping, keeping any unit. What is no number stays as it is.

    `decimal_mark` settles the likes of `1,500`. Without it, they raise.
    """
    text = unicodedata.normalize("NFKC", text).replace("\N{MINUS SIGN}", "-").strip()
    match = _NUMBER.fullmatch(text)
    if not match:
        return text
    sign, digits, unit = match.groups()
    if _SPACED_THOUSANDS.fullmatch(digits):
        return sign + digits.replace(" ", "").replace("'", "").replace(",", ".") + unit
    if _EITHER_WAY.fullmatch(digits):
        if decimal_mark is None:
            whole, fraction = digits[:-4] + digits[-3:], f"{digits[:-4]}.{digits[-3:]}0"
            raise InputError(f"{text!r} is ambiguous: it may be {whole} or {fraction}; write one of those")
        marks = [decimal_mark]
    else:
        marks = [mark for mark, spelling in _SPELLINGS.items() if spelling.fullmatch(digits)]
    if not marks:
        return text
    return sign + digits.replace(_OTHER_MARK[marks[0]], "").replace(",", ".") + unit
