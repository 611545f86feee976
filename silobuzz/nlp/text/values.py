"""Finds dates, times and quantities in text, in a canonical form: `$15k` equals `$15,000`."""

import re
from collections.abc import Iterator
from decimal import Decimal

import attrs

_MONTH_NAMES = (
    "jan(?:uary)? feb(?:ruary)? mar(?:ch)? apr(?:il)? may june? july? aug(?:ust)?"
    " sep(?:t|tember)? oct(?:ober)? nov(?:ember)? dec(?:ember)?"
)
_MONTHS = {name[:3]: number for number, name in enumerate(_MONTH_NAMES.split(), 1)}
_NUMBER_WORDS = {
    **{
        word: number
        for number, word in enumerate(
            """
            zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen
            fifteen sixteen seventeen eighteen nineteen
            """.split()  # noqa: SIM905
        )
    },
    **{
        word: 10 * tens
        for tens, word in enumerate(
            ("twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety"), 2
        )
    },
}
_EXPONENTS = {"hundred": 2, "k": 3, "thousand": 3, "grand": 3, "m": 6, "mm": 6, "million": 6}
_EXPONENTS |= {"b": 9, "bn": 9, "billion": 9}
_CURRENCIES = {
    name: names.split()[0]
    for names in ("$ usd dollar dollars", "€ eur euro euros", "£ gbp", "¥ jpy yen", "₹ inr rupees")
    for name in names.split()
}
# Each name of a unit, with its base unit and its size in that.
_UNITS = {
    name: (base_unit, Decimal(size))
    for names, base_unit, size in (
        ("ms msec millisecond milliseconds", "sec", "0.001"),
        ("s sec secs second seconds", "sec", "1"),
        ("min mins minute minutes", "sec", "60"),
        ("h hr hrs hour hours", "sec", "3600"),
        ("d day days", "sec", "86400"),
        ("wk wks week weeks", "sec", "604800"),
        ("mo month months", "month", "1"),
        ("yr yrs year years", "month", "12"),
        ("% pct percent", "%", "1"),
        ("kb kilobytes", "byte", "1e3"),
        ("mb megabytes", "byte", "1e6"),
        ("gb gigabytes", "byte", "1e9"),
        ("tb terabytes", "byte", "1e12"),
        ("kib", "byte", str(2**10)),
        ("mib", "byte", str(2**20)),
        ("gib", "byte", str(2**30)),
    )
    for name in names.split()
}
_NAMED_TIMES = {"noon": "12:00", "midday": "12:00", "midnight": "00:00"}
_NAMED_DURATIONS = {"half an hour": "1800sec", "an hour": "3600sec"}
_VERSION_DIGITS_MAX = 2


def _build_alternation(*names: str) -> str:
    return "|".join(map(re.escape, sorted(names, key=len, reverse=True)))


_MONTH = _MONTH_NAMES.replace(" ", "|")
_TENS_WORD = "|".join(word for word, number in _NUMBER_WORDS.items() if number >= 20)
_DIGIT_WORD = "|".join(word for word, number in _NUMBER_WORDS.items() if number < 10)
_CURRENCY = _build_alternation(*_CURRENCIES)
_VALUE = re.compile(
    rf"""
    (?<!\w)(?<!\d[.,:])
    (?: (?P<iso_year>\d{{4}})[-/](?P<iso_month>\d\d)[-/](?P<iso_day>\d\d)
      | (?P<first>\d\d?)(?P<separator>[./])(?P<second>\d\d?)(?P=separator)(?P<last>20\d\d)
      | (?: (?P<month>{_MONTH})\.?\ (?P<day>\d\d?)(?:st|nd|rd|th)?(?![:.]\d)
          | (?P<leading_day>\d\d?)(?:st|nd|rd|th)?\ (?:of\ )?(?P<trailing_month>{_MONTH})
        )(?:,?\ (?P<year>20\d\d))?
      | (?P<hour>[01]?\d|2[0-3])
        (?: (?:[:.](?P<short_minute>[0-5]\d))?\ ?(?P<meridiem>[ap])(?:m|\.m\.?)
          | [:h](?P<minute>[0-5]\d)(?::00)?(?!:\d)
        )
      | (?P<name>{_build_alternation(*_NAMED_TIMES, *_NAMED_DURATIONS)})
      | (?:(?P<currency>{_CURRENCY})\ ?)?
        (?P<number>
            [1-9]\d{{0,2}}(?:,\d{{2,3}}){{0,4}},\d{{3}}(?:\.\d{{1,9}})?
          | [1-9]\d{{0,2}}(?:[\ \u00a0\u2009\u202f'’_]\d{{3}}){{1,4}}(?!\ \d)(?:[.,]\d\d?)?
          | [1-9]\d{{0,2}}(?:\.\d{{3}}){{1,2}}(?:,\d\d?)?
          | \d{{1,18}}(?:\.\d{{1,9}}|,\d\d?)?
          | (?:{_TENS_WORD})[\ -](?:{_DIGIT_WORD}) | {_build_alternation(*_NUMBER_WORDS)}
        )
        (?:\ ?(?P<scale>{_build_alternation(*_EXPONENTS)})\b)?
        (?:[\ -]?(?P<unit>{_build_alternation(*_UNITS, *_CURRENCIES)}))?
    )(?!\w|[.,]\d)
    """,
    re.IGNORECASE | re.VERBOSE,
)
_LEADING_WORDS = (*_MONTHS, *_NAMED_TIMES, *_NAMED_DURATIONS, *_CURRENCIES, *_NUMBER_WORDS)
# Where `_VALUE` may match in lower-case text. Trying it at every word costs ten times as much.
_VALUE_START = re.compile(rf"(?<!\w)(?:\d|{_build_alternation(*_LEADING_WORDS)})")
_NON_DIGIT = re.compile(r"\D")
_DECIMAL_COMMA = re.compile(r",(?=\d\d?$)")


@attrs.frozen
class Value:
    """A value that occupies `text[start:end]`."""

    start: int
    end: int
    canonical: str
    qualifier: str = ""
    """The currency or the year, which is often left out."""
    number: str = ""
    """Of a quantity, the canonical number without its unit."""

    def is_equal(self, other: Value) -> bool:
        qualifiers = {self.qualifier, other.qualifier} - {""}
        return self.canonical == other.canonical and len(qualifiers) <= 1


def find_values(text: str) -> Iterator[Value]:
    """Yield the values of `text` in order, except ambiguous ones such as 3/4/2027 and `5m`."""
    for match in _find_matches(text):
        if (written := match[0]).isascii() and written.isdigit():  # The commonest value.
            yield Value(*match.span(), written, number=written)
            continue
        # IGNORECASE also matches the Turkish forms of "i", which no table has in its keys.
        groups = {name: part.casefold() for name, part in match.groupdict().items() if part}
        if any(not part.isascii() and part.isalpha() for part in groups.values()):
            continue
        if "number" in groups:
            value = _parse_quantity(match, groups)
        elif "hour" in groups:
            value = Value(*match.span(), _format_time(groups))
        elif "name" in groups:
            name = (_NAMED_TIMES | _NAMED_DURATIONS).get(groups["name"])
            value = Value(*match.span(), name) if name else None
        else:
            value = _parse_date(match, groups)
        if value:
            yield value


def _find_matches(text: str) -> Iterator[re.Match[str]]:
    lowered, position = text.replace("İ", "i").lower(), 0  # Only "İ" would change its length.
    while start := _VALUE_START.search(lowered, position):
        if match := _VALUE.match(text, start.start()):
            yield match
        position = match.end() if match else start.start() + 1


def _format_time(groups: dict[str, str]) -> str:
    hour, minute = int(groups["hour"]), groups.get("minute") or groups.get("short_minute", "00")
    if (meridiem := groups.get("meridiem")) and hour <= 12:
        hour = hour % 12 + 12 * (meridiem == "p")
    return f"{hour:02}:{minute}"


def _parse_date(match: re.Match[str], groups: dict[str, str]) -> Value | None:
    if "iso_year" in groups:
        year, month, day = groups["iso_year"], int(groups["iso_month"]), int(groups["iso_day"])
    elif "separator" in groups:
        year, day, month = groups["last"], int(groups["first"]), int(groups["second"])
        if groups["separator"] == "/" and day != month:
            month, day = sorted((month, day))
            if day <= 12:
                return None
    else:
        month = _MONTHS[(groups.get("month") or groups["trailing_month"])[:3]]
        year, day = groups.get("year", ""), int(groups.get("day") or groups["leading_day"])
    return Value(*match.span(), f"{month:02}-{day:02}", year)


def _parse_quantity(match: re.Match[str], groups: dict[str, str]) -> Value | None:
    unit, scale = groups.get("unit", ""), groups.get("scale", "")
    currency = _CURRENCIES.get(groups.get("currency", unit), "")
    # Without a currency, these may as well be minutes, metres or bytes.
    if not currency and match["scale"] in ("m", "mm", "MM", "b", "B"):
        return None
    if (written := groups["number"])[0].isalpha():
        written = str(sum(_NUMBER_WORDS.get(word, 0) for word in re.split("[ -]", written)))
    digits = _remove_separators(written, is_money=bool(currency and not scale))
    integer_part = digits.partition(".")[0]
    is_label = len(integer_part) <= _VERSION_DIGITS_MAX or integer_part.startswith("0")
    if is_label and not (currency or unit or scale):  # 2.10 is not 2.1, and 007 is not 7.
        return Value(*match.span(), digits, number=digits)
    amount = Decimal(digits).scaleb(_EXPONENTS.get(scale, 0))
    base_unit, size = _UNITS.get(unit, ("", 1))
    canonical = f"{(amount * size).normalize():f}{base_unit}"
    return Value(*match.span(), canonical, currency, f"{amount.normalize():f}")


def _remove_separators(number: str, *, is_money: bool) -> str:
    """Return `number` as digits with at most one decimal point."""
    integer_part, *fraction = _DECIMAL_COMMA.split(number)
    if not fraction and number.count(".") == 1:
        before, after = number.split(".")
        # Money has no third decimal, so €12.500 has a thousands separator.
        if not (is_money and len(after) == 3 and before.isdecimal() and int(before)):
            integer_part, fraction = before, [after]
    return ".".join([_NON_DIGIT.sub("", integer_part), *fraction])
