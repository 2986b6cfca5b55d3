"""Validators of setting values. Each returns the normalized value or raises InvalidValue."""

import math
import os
import re
from collections.abc import Callable, Iterable, Mapping
from difflib import get_close_matches
from functools import cache
from numbers import Real
from typing import Any, NoReturn

# Returns the normalized form of a setting's value, or raises InvalidValue.
Validator = Callable[[Any], Any]

# A number with optional thousands separators and suffix, such as "8,000", "50k" or "80%".
_NUMBER_PATTERN = re.compile(
    r"(?P<digits>[-+]?(?:(?:[1-9]\d{0,2}(?:,\d{3})+|\d+(?:_\d+)*)(?:\.\d*)?|\.\d+)(?:e[-+]?\d+)?)"
    r" ?(?P<suffix>[km%]?)"
)
_COUNT_SUFFIXES = {"": 1, "k": 1e3, "m": 1e6}
_FRACTION_SUFFIXES = {"": 1, "%": 0.01}
_BOOLEANS = {"on": True, "true": True, "yes": True, "off": False, "false": False, "no": False}


class InvalidValue(Exception):
    """A rejected value. The message completes the sentence "<setting> must be ..."."""


class FrozenDict(dict[str, Any]):
    """An immutable dict, which keeps a Config hashable and picklable."""

    def _reject_mutation(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise TypeError("A Config cannot be changed: make another with config.replace(...).")

    __setitem__ = __delitem__ = __ior__ = _reject_mutation
    clear = pop = popitem = setdefault = update = _reject_mutation

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(frozenset(self.items()))

    def __reduce__(self) -> tuple[Any, ...]:
        return FrozenDict, (dict(self),)


def suggest_name(name: object, valid_names: Iterable[str]) -> str:
    """Return a sentence that suggests the closest of `valid_names`, or "" if none is close."""
    matches = get_close_matches(str(name).lower(), list(valid_names), n=1, cutoff=0.55)
    return f" Did you mean {matches[0]}?" if matches else ""


def _parse_number(value: Any, suffixes: Mapping[str, float]) -> float | None:
    """Return `value` as a finite float, or None. `suffixes` maps each valid suffix to a factor."""
    if isinstance(value, str):
        match = _NUMBER_PATTERN.fullmatch(value.strip().lower())
        if not match or match["suffix"] not in suffixes:
            return None
        value = float(match["digits"].replace(",", ""))
        if match["suffix"]:
            value = round(value * suffixes[match["suffix"]], 9)
    if isinstance(value, bool) or not isinstance(value, Real) or not math.isfinite(value):
        return None
    return float(value)


def _reject_ambiguous_separator(value: Any, separator: str) -> None:
    """Raise if `separator` in `value` can be either a decimal or a thousands separator."""
    pattern = rf"\+?([1-9]\d{{0,2}}){re.escape(separator)}(\d{{3}})"
    if isinstance(value, str) and (match := re.fullmatch(pattern, value.strip())):
        decimal = float(f"{match[1]}.{match[2]}")
        raise InvalidValue(
            f"unambiguous, and {value} is not: write {match[1]}{match[2]} or {decimal:g}."
        )


def create_integer_validator(minimum: int) -> Validator:
    def validate(value: Any) -> int:
        _reject_ambiguous_separator(value, ".")
        number = _parse_number(value, _COUNT_SUFFIXES)
        if number is None or number < minimum or not number.is_integer():
            raise InvalidValue(f"a whole number of {minimum:,} or more, not {value!r}.")
        return int(number)

    return validate


def validate_non_negative_number(value: Any) -> float:
    _reject_ambiguous_separator(value, ",")
    number = _parse_number(value, {"": 1})
    if number is None or number < 0:
        raise InvalidValue(f"a number of 0 or more, not {value!r}.")
    return number


def create_fraction_validator(*, allow_zero: bool) -> Validator:
    def validate(value: Any) -> float:
        number = _parse_number(value, _FRACTION_SUFFIXES)
        if number is not None and (0 < number <= 1 or (allow_zero and number == 0)):
            return number
        hint = f" Did you mean {number / 100:g}?" if number and 1 < number <= 100 else ""
        raise InvalidValue(
            f"{'from 0' if allow_zero else 'above 0 and up'} to 1, not {value!r}.{hint}"
        )

    return validate


def validate_boolean(value: Any) -> bool:
    if str(value).lower() not in _BOOLEANS:
        raise InvalidValue(f"True or False, not {value!r}.")
    return _BOOLEANS[str(value).lower()]


def validate_boolean_or_auto(value: Any) -> bool | str:
    try:
        return "auto" if str(value).lower() == "auto" else validate_boolean(value)
    except InvalidValue:
        raise InvalidValue(f'True, False or "auto", not {value!r}.') from None


def validate_text(value: Any) -> str:
    if isinstance(value, os.PathLike):
        value = os.fspath(value)
    if not isinstance(value, str) or not value:
        raise InvalidValue(f"a text that is not empty, not {value!r}.")
    return value


def validate_url_without_credentials(value: Any) -> str:
    """Reject credentials in a URL: settings are stored with calls and in saved outputs."""
    if re.match(r"[^/]*//[^/]*@|.*\?", url := validate_text(value)):
        raise InvalidValue(
            "a URL with no password or query: put the key in CONTEXT_LAB_EMBEDDING_KEY."
        )
    return url


def create_choice_validator(names: Iterable[str]) -> Validator:
    def validate(value: Any) -> str:
        if isinstance(value, str) and value.lower() in names:
            return value.lower()
        raise InvalidValue(f"one of {', '.join(names)}, not {value!r}.{suggest_name(value, names)}")

    return validate


def allow_callable(validate: Validator) -> Validator:
    """Return a validator that accepts any callable, and passes other values to `validate`."""
    return lambda value: value if callable(value) else validate(value)


def validate_text_or_pattern(value: Any) -> str | re.Pattern[str]:
    """Return a literal string, or a pattern if `value` is compiled or `{pattern: ...}`."""
    if isinstance(value, Mapping) and set(value) == {"pattern"}:
        return re.compile(validate_pattern(value["pattern"]))
    if isinstance(value, int) and not isinstance(value, bool):
        return str(value)
    return value if isinstance(value, re.Pattern) else validate_text(value)


def validate_pattern(value: Any) -> str:
    """Return the source of the regular expression `value`, with its flags inline."""
    if isinstance(value, re.Pattern):
        flag_by_letter = {"i": re.I, "m": re.M, "s": re.S, "x": re.X}
        flags_match = re.match(r"(?:\(\?[a-zA-Z]+\))*", value.pattern)
        inline_flags = flags_match[0] if flags_match else ""
        flags = "".join(
            letter
            for letter, flag in flag_by_letter.items()
            if value.flags & flag and letter not in inline_flags
        )
        return f"(?{flags}){value.pattern}" if flags else str(value.pattern)
    try:
        return re.compile(validate_text(value)).pattern
    except re.error as error:
        raise InvalidValue(f"a regular expression, and {value!r} is not: {error}.") from None


def create_list_validator(validate_item: Validator) -> Validator:
    """Return a validator that converts one value or a collection into a tuple."""

    def validate_list(value: Any) -> tuple[Any, ...]:
        if isinstance(value, set | frozenset):
            value = sorted(value, key=str)
        values = value if isinstance(value, list | tuple) else () if value is None else (value,)
        return tuple(validate_item(item) for item in values)

    return validate_list


def create_mapping_validator(validate_key: Validator, validate_value: Validator) -> Validator:
    def validate_mapping(value: Any) -> FrozenDict:
        if not isinstance(value, Mapping | None):
            raise InvalidValue(f"a mapping from names to values, not {value!r}.")
        validated: dict[str, Any] = {}
        for raw_name, item in (value or {}).items():
            if (name := validate_key(raw_name)) in validated:
                raise InvalidValue(f"a mapping with unique keys, but {name} is given twice.")
            try:
                validated[name] = validate_value(item)
            except InvalidValue as error:
                raise InvalidValue(f"{error} The key is {name!r}.") from None
        return FrozenDict(validated)

    return validate_mapping


@cache
def _load_timezone_names() -> dict[str, str]:
    import zoneinfo

    return {name.lower(): name for name in zoneinfo.available_timezones()}


def validate_timezone(value: Any) -> str:
    names = _load_timezone_names()
    if str(value).lower() in names:
        return names[str(value).lower()]
    cities = {name.rpartition("/")[2]: full_name for name, full_name in names.items()}
    matches = get_close_matches(str(value).lower().rpartition("/")[2], list(cities), n=1)
    hint = f" Did you mean {cities[matches[0]]}?" if matches else ""
    raise InvalidValue(f"an IANA time zone such as Europe/Paris, not {value!r}.{hint}")


def validate_facts_template(value: Any) -> bool | str | FrozenDict:
    """Accept a boolean, a template string, or field names with optional descriptions."""
    if isinstance(value, list | tuple):
        value = dict.fromkeys(map(validate_text, value), "")
    if isinstance(value, Mapping):
        return FrozenDict(
            {validate_text(name): str(description or "") for name, description in value.items()}
        )
    return validate_boolean(value) if str(value).lower() in _BOOLEANS else validate_text(value)
