"""Finds the secrets in a text. No checksum or numbering plan is required, as a missed secret is a false "no leak"."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Literal

import phonenumbers

Kind = Literal["email", "phone", "card", "account", "key", "pattern"]
"""`account` is any other long number or code. `pattern` is the user's own."""
Span = tuple[Kind, int, int]

_FEWEST_DIGITS = 6  # Shorter numbers are mostly amounts and years. A user's pattern finds PINs.
_FEWEST_IN_A_PHONE = 9  # With fewer digits, a leading zero is taken for part of the number.
_SHORTEST_GROUP = 6  # A shorter group in one of detect-secrets' patterns is a key's prefix, and not the key.
_TAKEN = "\0"

_DASH = "\\-\u2010-\u2015\u2212"
_GAP = f"[ \t\xa0\u2009\u202f./{_DASH}]"
_DIGITS = rf"\+?\(?\d(?:(?:\) ?[{_DASH}]?| ?\(| [/{_DASH}] | {{2}}|{_GAP})?\d)+"
_START, _END = rf"(?<![^\W_])(?<!\d{_GAP})", rf"(?![^\W_]|[.{_DASH}]\d)"
_AT, _DOT = r"(?:@|%40| @ | ?[\[(]at[\])] ?)", r"(?:\.| ?[\[(]dot[\])] ?| dot )"
_EMAIL = re.compile(
    rf"(?<![\w.+%-])\w[\w.+%'-]{{0,63}}(?:{_AT}| at (?=[\w-]+ dot ))[\w-]+(?:{_DOT}[\w-]+)*{_DOT}[^\W\d_]{{2,}}", re.I
)
_IBAN = re.compile(r"\b[A-Z]{2}\d\d(?: ?[A-Z\d]{4}){2}(?: ?(?=[A-Z]{0,3}\d)[A-Z\d]{4}){0,5}(?: ?\d{1,3})?\b")
_LONG_WORD = re.compile(r"[A-Za-z\d][A-Za-z\d_+/-]{19,}")
_RANDOM_TURN = re.compile(r"\d(?=[A-Za-z])|[A-Za-z](?=\d)|[a-z](?=[A-Z]{2})")
_FEWEST_TURNS = 3  # Names such as `report_2024q1_final_draft` have fewer, and random keys many more.
_KEY_PREFIX = r"\b(?:[spr]k|api|key|tok|token|secret)[_-](?:[a-z]+[_-])?"
_PREFIXED_KEY = re.compile(rf"{_KEY_PREFIX}[A-Za-z\d]{{16,}}\b")
_SHORT_KEY = re.compile(rf"{_KEY_PREFIX}([A-Za-z\d]{{8,15}})\b")
_DATE = r"(?:19|20)\d\d([-/.])[01]?\d\1[0-3]?\d|[0-3]?\d( ?[-/.] ?)[0-3]?\d\2(?:19|20)\d\d|[0-3]?\d/[0-3]?\d/\d\d"
_RANGE = rf"(?:1[89]|20)\d\d ?[/{_DASH}] ?(?:1[89]|20)?\d\d|1\d{{3}} ?\u2013 ?(?:1\d)?\d\d|\d{{3}} ?\u2013 ?\d{{3}}"
_AMOUNT = r"\d{1,6}\.\d\d"
# Only these are taken for dates even after another number, as no phone number ends like them.
_PLAIN_DATE = r"(?<=\d )(?:(?:19|20)\d\d-[01]\d-[0-3]\d|[0-3]\d/[0-3]\d/(?:19|20)\d\d)"
_NOT_SECRET = re.compile(
    rf"{_START}(?:{_DATE}|(?<!\d . )(?:{_RANGE}|{_AMOUNT})(?! \d| [/{_DASH}] \d)){_END}|[$£€¥]\d[\d,.]*"
    rf"|{_PLAIN_DATE}{_END}"
)
# Numbers of a known shape come first, so that two which stand side by side are not taken for one.
_CARD = re.compile(rf"(?<![^\W_])(?:\d{{4}}({_GAP})(?:\d{{4}}\1\d{{4}}\1\d{{4}}|\d{{6}}\1\d{{4,5}})|\d{{15,16}}){_END}")
_PHONE = re.compile(rf"{_START}(?:\+?1{_GAP}?)?(?:\(\d{{3}}\) ?|\d{{3}}{_GAP})\d{{3}}{_GAP}\d{{4}}{_END}")
# Without such a word, three numbers with commas are far more often a list.
_PHONE_WITH_COMMAS = re.compile(
    r"\b(?:(?:tele)?phone|tel|mobile|cell|fax|call|ring)\b\D{0,20}(\d{3}, ?\d{3}, ?\d{4})(?!,? ?\d)", re.I
)
_UNBROKEN = re.compile(rf"(?:{_START}|(?<=-\d\d ))(?<![+)] )(?<![+)])\d{{8,}}{_END}")
_NUMBER = re.compile(_DIGITS)
_CODE = re.compile(
    r"(?<![\w-])(?:(?=(?:[A-Z-]*\d){3})(?=[\d-]*[A-Z])[A-Z\d][A-Z\d-]{7,}|(?=(?:[a-z]*\d){4})[a-z\d]{8,})\b"
)
_NEITHER_LETTER_NOR_DIGIT = re.compile(r"[\W_]+")
_FOREIGN_DIGIT = re.compile(r"[^\D0-9]")


@dataclass(frozen=True)
class Found:
    kind: Kind
    start: int
    end: int
    key: str
    """The same however the secret is formatted."""


def squeezed(text: str) -> str:
    """Its letters and digits alone, in one case and one script of digits."""
    text = _NEITHER_LETTER_NOR_DIGIT.sub("", text).casefold()
    return text if text.isascii() else _FOREIGN_DIGIT.sub(lambda digit: str(unicodedata.digit(digit[0])), text)


def holds(text: str, secret: str, key: str) -> bool:
    """However it is formatted there. An address that is spelled with `at` has more letters than its key."""
    letters = squeezed(text)
    return key in letters or squeezed(secret) in letters


def spans_of(text: str, keys: Collection[str]) -> list[tuple[str, int, int]]:
    """Wherever the letters and digits of one of the keys follow each other."""
    if not (held := list(filter(squeezed(text).__contains__, keys))):
        return []
    places = [place for place, character in enumerate(text) for _ in squeezed(character)]
    letters = "".join(map(squeezed, text))
    matches = ((key, match) for key in held for match in re.finditer(re.escape(key), letters))
    return [(key, places[match.start()], places[match.end() - 1] + 1) for key, match in matches]


def stands_alone(text: str, start: int, end: int) -> bool:
    """Whether it is no mere part of a longer word or number."""
    edges = (text[at - 1 : at + 1] for at in (start, end) if 0 < at < len(text))
    return not any(pair.isdigit() or (pair.isalpha() and pair.isascii()) for pair in edges)


def find_secrets(text: str, patterns: Sequence[str] = ()) -> list[Found]:
    """In the order in which they stand. `patterns` are the user's regular expressions."""
    own: list[Span] = [("pattern", *span) for span in _of_patterns(text, patterns)]
    # A pattern may only add a prefix to a number. If it takes a whole sentence, the number is a secret apart.
    others = [
        (kind, start, end)
        for kind, start, end in _built_in(text)
        if not any(first <= start + 1 and end <= last and last - first < 2 * (end - start) for _, first, last in own)
    ]
    found = (Found(kind, start, end, _key(text[start:end])) for kind, start, end in own + others)
    return sorted((each for each in found if each.key), key=lambda each: each.start)


def spans_to_hide(text: str, patterns: Sequence[str] = ()) -> list[tuple[int, int]]:
    """Those of the secrets, and of any digits that adjoin one, such as a card's expiry and code."""
    spans = [(each.start, each.end) for each in find_secrets(text, patterns)]
    runs = (match.span() for match in _NUMBER.finditer(text))
    return spans + [(start, end) for start, end in runs if any(start < last and first < end for first, last in spans)]


def _of_patterns(text: str, patterns: Sequence[str]) -> list[tuple[int, int]]:
    return sorted({match.span() for pattern in patterns for match in re.finditer(pattern, text)})


def _built_in(text: str) -> Iterator[Span]:
    """Each finder sees only what those before it have left. A date or an amount may show once its neighbour is gone."""
    of_a_known_shape = (_known_keys, _emails, _ibans, _random_keys, _not_secrets, _cards, _phones)
    for finder in (*of_a_known_shape, _not_secrets, _numbers, _codes):
        for kind, start, end in list(finder(text)):
            if _TAKEN not in text[start:end]:
                text = text[:start] + _TAKEN * (end - start) + text[end:]
                if finder is not _not_secrets:
                    yield kind, start, end


def _each(kind: Kind, matches: Iterable[re.Match[str]]) -> Iterator[Span]:
    return ((kind, *match.span()) for match in matches)


@cache
def _key_patterns() -> list[re.Pattern[str]]:
    """Only the library's patterns are used: its detectors would also try each key against its service."""
    from detect_secrets.core.plugins.util import get_mapping_from_secret_type_to_class

    # An address is no key, and a private key's heading is the same for all. Its lines are found as random text.
    left_out = ("IPPublicDetector", "PrivateKeyDetector")
    classes: dict[str, type] = get_mapping_from_secret_type_to_class()
    detectors = [each() for each in classes.values() if each.__name__ not in left_out]
    return [pattern for each in detectors for pattern in getattr(each, "denylist", ())]


def _known_keys(text: str) -> Iterator[Span]:
    for match in (match for pattern in _key_patterns() for match in pattern.finditer(text)):
        group = match.lastindex if match.lastindex and len(match[match.lastindex]) >= _SHORTEST_GROUP else 0
        start, end = match.span(group)
        if whole := re.compile(r"[^\W_](?:.*[^\W_])?").search(text, start, end):
            rest = re.compile(r"(?:\.?[\w-])*").match(text, whole.end())  # Some patterns stop before the key does.
            yield "key", whole.start(), rest.end() if rest else whole.end()


def _emails(text: str) -> Iterator[Span]:
    return _each("email", _EMAIL.finditer(text))


def _ibans(text: str) -> Iterator[Span]:
    return _each("account", _IBAN.finditer(text))


def _random_keys(text: str) -> Iterator[Span]:
    yield from _each("key", _PREFIXED_KEY.finditer(text))
    short = _SHORT_KEY.finditer(text)
    yield from _each("key", (each for each in short if len(_RANDOM_TURN.findall(each[1])) >= _FEWEST_TURNS))
    words = _LONG_WORD.finditer(text)
    yield from _each("key", (each for each in words if len(_RANDOM_TURN.findall(each[0])) >= _FEWEST_TURNS))


def _not_secrets(text: str) -> Iterator[Span]:
    return _each("account", _NOT_SECRET.finditer(text))


def _cards(text: str) -> Iterator[Span]:
    return _each("card", _CARD.finditer(text))


def _phones(text: str) -> Iterator[Span]:
    yield from _each("phone", _PHONE.finditer(text))
    yield from (("phone", *match.span(1)) for match in _PHONE_WITH_COMMAS.finditer(text))
    if "+" in text:
        matches = phonenumbers.PhoneNumberMatcher(text, None, phonenumbers.Leniency.VALID)
        yield from (("phone", each.start, each.end) for each in matches if not each.number.extension)
    yield from _each("account", _UNBROKEN.finditer(text))


def _numbers(text: str) -> Iterator[Span]:
    for match in _NUMBER.finditer(text):
        if (digits := len(squeezed(match[0]))) >= _FEWEST_DIGITS:
            is_phone = match[0][0] == "+" or ")" in match[0] or (match[0][0] == "0" and digits >= _FEWEST_IN_A_PHONE)
            opens_a_remark = match[0][0] == "(" and ")" not in match[0]
            yield "phone" if is_phone else "account", match.start() + opens_a_remark, match.end()


def _codes(text: str) -> Iterator[Span]:
    return _each("account", _CODE.finditer(text))


def _key(secret: str) -> str:
    """A phone number's is without the prefixes that depend on where it is dialled from. An address has no `at`."""
    if _EMAIL.fullmatch(secret):
        return squeezed(re.sub(rf"{_AT}| at |{_DOT}", "", secret, flags=re.I))
    key = squeezed(secret)
    if not key.isdecimal() or len(key) <= _FEWEST_IN_A_PHONE:
        return key
    if secret.startswith(("+", "00")):
        with suppress(phonenumbers.NumberParseException):
            national = str(phonenumbers.parse(secret, "GB").national_number)  # Any country that dials out with 00.
            return national if key.endswith(national) and len(national) >= _FEWEST_DIGITS else key
    return key[1:] if key[0] == "0" or (key[0] == "1" and len(key) == 11) else key
