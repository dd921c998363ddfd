"""Finding values in running text: numbers, dates and identifiers, in English and Chinese."""

import re
import unicodedata
from collections.abc import Iterator
from decimal import Decimal
from functools import lru_cache

CJK = "\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"

_MONTH_NAMES = "january february march april may june july august september october november december"
_MONTHS = {name[:3]: number for number, name in enumerate(_MONTH_NAMES.split(), 1)}
_MONTH = "|".join(f"{name}|{name[:3]}" for name in _MONTH_NAMES.split()) + "|sept"
_SMALL_NAMES = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen "
    "seventeen eighteen nineteen"
)
_TENS_NAMES = "twenty thirty forty fifty sixty seventy eighty ninety"
_ENGLISH = {name: number for number, name in enumerate(_SMALL_NAMES.split())} | {
    name: 10 * number for number, name in enumerate(_TENS_NAMES.split(), 2)
}
_CHINESE_DIGITS = {digit: number for number, digit in enumerate("零一二三四五六七八九")} | {"两": 2, "〇": 0}
_SCALES = {
    "十": 10,
    "百": 100,
    "千": 1000,
    "万": 10**4,
    "亿": 10**8,
    "hundred": 100,
    "thousand": 1000,
    "million": 10**6,
}
_NUMBER_WORD = "|".join([*_ENGLISH, "hundred", "thousand", "million"])
_CHINESE = "零〇一二两三四五六七八九十"
_NAME_PREFIX = "|".join(sorted({name[:3] for name in f"{_MONTH}|{_NUMBER_WORD}".split("|")}))
_ORDINAL = "(?:st|nd|rd|th)?"
_BEFORE_YEAR = r",?\ (?:in\ |of\ )?"
_EXTENSION = (
    "bak|bin|cfg|conf|cpp|css|csv|dat|docx?|gif|gz|html?|ini|ipynb|java|jpe?g|js|jsonl?|log|md|mp[34]|pdf|png|pptx?|py|"
    "rtf|sh|sql|svg|tar|tex|tmp|toml|ts|tsv|txt|wav|xlsx?|xml|ya?ml|zip"
)
_FILE = rf"[a-z0-9_][a-z0-9_-]{{0,99}}+\.(?:{_EXTENSION})(?![a-z0-9_])"

# Alternatives are tried in this order, so that the digits of a date or an id are not also read as numbers.
# The lookahead holds for all of them, and rejects an ordinary word before any is tried.
_MENTION = re.compile(
    rf"""(?<![a-z0-9_])(?=[a-z_]*+[-+.@\d{_CHINESE}]|{_NAME_PREFIX})(?:
      (?P<email>[a-z0-9][a-z0-9._+-]{{0,63}}@[a-z0-9-]+(?:\.[a-z0-9-]+)+)
    | (?P<file>{_FILE})
    | (?P<y1>\d{{4}})(?P<mark>[-/.])(?P<m1>\d\d?)(?P=mark)(?P<d1>\d\d?)(?!\d)
      (?:[t ](?P<time>\d\d:\d\d(?::(?!00)\d\d)?)(?::00)?(?:\.\d+)?(?:z|[-+]\d\d:?\d\d)?)?
    | (?P<first>\d\d?)[-/.](?P<second>\d\d?)[-/.](?P<y2>\d{{4}})(?!\d)
    | (?:(?P<y3>\d{{4}})\ ?年\ ?)?(?P<m3>\d\d?|[{_CHINESE}]{{1,2}})\ ?月\ ?(?P<d3>\d\d?|[{_CHINESE}]{{1,3}})\ ?[日号]
    | (?P<m4>{_MONTH})\.?\ (?:the\ )?(?P<d4>\d\d?){_ORDINAL}(?![a-z0-9])(?:{_BEFORE_YEAR}(?P<y4>\d{{4}})(?!\d))?
    | (?P<d5>\d\d?){_ORDINAL}\ (?:(?:day\ )?of\ )?(?P<m5>{_MONTH})(?![a-z])\.?(?:{_BEFORE_YEAR}(?P<y5>\d{{4}})(?!\d))?
    | (?P<number>-?(?:(?:\d{{1,3}}(?:,\d{{3}})+(?!\d)|\d++)(?:\.\d++)?|\.\d++)(?:e[-+]?\d{{1,3}}(?![a-z0-9]))?)
      (?:\ ?(?P<scale>[千万亿]|(?:thousand|million)\b)|(?![a-z_]*\d))
    | (?P<code>[a-z_]*(?:-(?=\d))?\d[a-z0-9_]*)
    | (?P<english>(?:{_NUMBER_WORD})(?:(?:[ -]|(?<=dred|sand)\ and\ )(?:{_NUMBER_WORD}))*)(?![a-z0-9_])
    | (?P<chinese>[{_CHINESE}][{_CHINESE}百千万亿]*)
    )""",
    re.VERBOSE | re.ASCII,
)
_PLAIN_NUMBER = re.compile(r"-?(0|[1-9]\d{0,40})(\.\d+)?", re.ASCII)
_WORD_CHARACTER = re.compile(rf"[^\W{CJK}]")
_WORD = re.compile(rf"[^\W\d_{CJK}]{{2,}}|(?=([{CJK}]{{2}}))")
_PLAIN_MARKS = dict(zip("‘’“”‐‑–−", "''\"\"----", strict=True))
_DAY_OR_TIME = re.compile(r"\d{4}-\d\d-\d\d(t[\d:]+)?")
_YEARLESS_DATE = re.compile(r"--\d\d-\d\d")
_DIGITS = re.compile(r"\d+")
_FILE_NAME = re.compile(_FILE)
_MEASURES = "cm day foot gallon gb gram hour inch kg km lb liter mb meter mile minute month ms psi second week year"
_UNIT_AFTER = re.compile(rf"[ -]?(%|(?:{_MEASURES.replace(' ', '|')}|dollar|euro|percent|usd|eur)(?=s?\b))")
_SAME_UNIT = dict.fromkeys(["dollar", "euro", "usd", "eur"], "money") | {"percent": "%"}
_CURRENCY_SIGNS = frozenset("$€£¥")
_PUNCTUATION = re.compile(r"[\W_]+")
_CAMEL_HUMP = re.compile(r"(?<=[a-z0-9])(?=[A-Z])")


def fold(text: str) -> str:
    """The text without differences of case, width, spacing and typographic punctuation."""
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text)
        for mark, plain_mark in _PLAIN_MARKS.items():  # `str.translate` is many times slower on non-ASCII text
            text = text.replace(mark, plain_mark)
    return " ".join(text.casefold().split())


@lru_cache(maxsize=1 << 13)
def canonical(value: str) -> str:
    """One spelling for all that mean the same value: `3.0` and `3`, `March 5, 2026` and `2026-03-05`."""
    text = fold(value)
    if _PLAIN_NUMBER.fullmatch(text):
        return _number(Decimal(text))
    match = _MENTION.fullmatch(text)
    if match and not match["english"] and not match["chinese"] and not match["code"]:
        readings = list(_readings(match))
        # Units and leading zeros make a value more than its number.
        if len(readings) == 1 and (not match["number"] or "e" in text or "," in text):
            return readings[0]
    return text


def mentions(folded: str) -> Iterator[str]:
    """The canonical form of every number, date, address and identifier in folded text."""
    for match in _MENTION.finditer(folded):
        yield from _readings(match)


def measured_mentions(folded: str) -> Iterator[tuple[str, str]]:
    """Each mention with its unit, or "" if it has none. The word "one", mostly a pronoun, has the unit `one`."""
    for match in _MENTION.finditer(folded):
        unit = ""
        if match["number"] or match["english"]:
            if folded[match.start() - 1 : match.start()] in _CURRENCY_SIGNS:
                unit = "money"
            elif after := _UNIT_AFTER.match(folded, match.end()):
                unit = _SAME_UNIT.get(after[1]) or after[1]
            elif match[0] == "one":
                unit = "one"
        for key in _readings(match):
            yield key, unit


def _readings(match: re.Match[str]) -> Iterator[str]:
    if digits := match["number"]:
        if len(digits) > 2 and digits[0] == "0" and digits.isdigit():
            yield digits  # a postcode or an id, not a quantity
        else:
            number = Decimal(digits.replace(",", ""))
            yield _number(number * _SCALES[match["scale"]] if match["scale"] else number)
    elif name := match["email"] or match["file"] or match["code"]:
        yield name
    elif words := match["english"]:
        yield str(_spelled(re.split(" and |[ -]", words)))
    elif characters := match["chinese"]:
        yield str(_spelled(list(characters)))
    elif match["y2"]:
        # 03/04/2026 is written both ways round; the call shows which was meant.
        first, second = int(match["first"]), int(match["second"])
        orders = sorted({(month, day) for month, day in ((first, second), (second, first)) if month <= 12})
        yield from (_date(match["y2"], month, day) for month, day in orders)
    else:
        for form in "1345":
            if month := match[f"m{form}"]:
                month_number = _MONTHS.get(month[:3]) or _integer(month)
                day = _date(match[f"y{form}"], month_number, _integer(match[f"d{form}"]))
                yield f"{day}t{match['time']}" if match["time"] else day


def _number(number: Decimal) -> str:
    text = format(number, "f")
    return text.rstrip("0").rstrip(".") if "." in text else text


def _date(year: str | None, month: int, day: int) -> str:
    return f"{year or '-'}-{month:02}-{day:02}"


def _integer(text: str) -> int:
    return int(text) if text.isascii() else _spelled(list(text))


def _spelled(parts: list[str]) -> int:
    """The number that words or Chinese numerals spell."""
    total = group = digits = 0
    for part in parts[:24]:
        scale = _SCALES.get(part)
        if scale is None:
            digits = digits + _ENGLISH[part] if part in _ENGLISH else 10 * digits + _CHINESE_DIGITS[part]
        elif part in ("十", "百", "千", "hundred"):
            group, digits = group + (digits or 1) * scale, 0
        else:
            total, group, digits = total + (group + digits or 1) * scale, 0, 0
    if len(parts) > 2 and parts[-2] in ("百", "千", "万", "亿"):  # 两万五 is short for 两万五千
        digits *= _SCALES[parts[-2]] // 10
    return total + group + digits


def day_of(value: str) -> str | None:
    """The day of a canonical date or timestamp."""
    return value[:10] if value[4:5] == "-" and _DAY_OR_TIME.fullmatch(value) else None


def rougher_forms(value: str) -> list[str]:
    """The value, and what prose may say for it: a timestamp's day, and a date without its year."""
    day = day_of(value)
    return [value, day, f"-{day[4:]}"] if day else [value]


def is_quantity(value: str) -> bool:
    """Return whether the `shape` is "number". A run of five or more digits is an identifier."""
    return len(value) <= 4 if value.isdigit() else bool(_PLAIN_NUMBER.fullmatch(value))


@lru_cache(maxsize=1 << 13)
def shape(value: str) -> str | None:
    """What values of one kind share in prose: `r#` for R1 and R22. Plain words have no shape."""
    if is_quantity(value):
        return "number"
    if value.isdigit():
        return f"{len(value)} digits"
    if day_of(value) or _YEARLESS_DATE.fullmatch(value):
        return "date"
    if "@" in value[1:] and " " not in value:
        return "email"
    if _FILE_NAME.fullmatch(value):
        return "file"
    return _DIGITS.sub("#", value.lstrip("#")) if _DIGITS.search(value) else None


def contains(folded: str, phrase: str) -> bool:
    """Whether the phrase stands in the text as whole words. Chinese has no word breaks, so any match counts."""
    start = folded.find(phrase)
    while start >= 0:
        if contains_at(folded, phrase, start):
            return True
        start = folded.find(phrase, start + 1)
    return False


def contains_at(folded: str, phrase: str, start: int) -> bool:
    """Return whether `phrase` occurs as whole words at offset `start`."""
    return folded.startswith(phrase, start) and not _joined(folded, start) and not _joined(folded, start + len(phrase))


def unpunctuated(folded: str) -> str:
    """The text's words and digits, with one space between them and one at each end."""
    return _PUNCTUATION.sub(" ", f" {folded} ")


def _joined(text: str, at: int) -> bool:
    return 0 < at < len(text) and bool(_WORD_CHARACTER.match(text, at - 1) and _WORD_CHARACTER.match(text, at))


def words(text: str) -> list[str]:
    """Singular, lower-case words of prose or of an identifier; pairs of characters for Chinese."""
    return [_singular(match[1] or match[0]) for match in _WORD.finditer(fold(_CAMEL_HUMP.sub(" ", text)))]


@lru_cache(maxsize=1 << 13)
def _singular(word: str) -> str:
    if word.endswith("ies") and len(word) > 4:
        return word[:-3] + "y"
    if word.endswith(("sses", "xes", "ches", "shes")):
        return word[:-2]
    return word[:-1] if word.endswith("s") and len(word) > 2 and not word.endswith(("ss", "us", "is")) else word
