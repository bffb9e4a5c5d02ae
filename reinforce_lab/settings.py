"""Check a dataclass of settings against what its fields declare. pydantic does the checking."""

import math
from dataclasses import dataclass, replace
from enum import Enum
from functools import cache
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin, get_type_hints

import numpy as np
from pydantic import AfterValidator, ConfigDict, TypeAdapter, ValidationError

from reinforce_lab.errors import BadInput

TypeHint = Any  # such as `Annotated[float | None, POSITIVE]`; Python has no type for these

PYDANTIC_RULES = ConfigDict(allow_inf_nan=False, arbitrary_types_allowed=True)
SWITCHES = {
    **dict.fromkeys(["false", "no", "n", "off", "0"], False),
    **dict.fromkeys(["true", "yes", "y", "on", "1"], True),
}
PLAINER_WORDS = {"a valid integer": "a whole number", "a valid ": "a "}


@dataclass(frozen=True)
class Range:
    """The values that a field allows, as in `gamma: Annotated[float, Range(0, 1)]`."""

    low: float
    high: float = math.inf
    but: float | None = None

    def __contains__(self, value: float) -> bool:
        return self.low <= value <= self.high and value != self.but

    def __str__(self) -> str:
        if self.high == math.inf:
            return f"above {self.low:,}" if self.but == self.low else f"at least {self.low:,}"
        span = f"from {self.low:,} to {self.high:,}"
        return span if self.but is None else f"{span} (not {self.but})"

    def require(self, value: float | None) -> float | None:
        if value is not None and value not in self:  # the field's type decides about None
            raise ValueError(str(self))
        return value

    def __get_pydantic_core_schema__(self, source: TypeHint, handler: Any) -> Any:
        return AfterValidator(self.require).__get_pydantic_core_schema__(source, handler)


POSITIVE = Range(0, but=0)
SEEDS = Range(0, 2**32 - 1)


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


@cache
def hints(settings_type: type) -> dict[str, TypeHint]:
    return get_type_hints(settings_type, include_extras=True)


def bare(hint: TypeHint) -> TypeHint:
    """The type without its annotations, and without `| None`."""
    if get_origin(hint) is Annotated:
        return bare(get_args(hint)[0])
    if get_origin(hint) in (Union, UnionType):
        kinds = [kind for kind in get_args(hint) if kind is not NoneType]
        if len(kinds) == 1:
            return bare(kinds[0])
    return hint


def choices(hint: TypeHint) -> tuple:
    """All the values of a Literal, an enum or a bool. Other types have none."""
    kind = bare(hint)
    if get_origin(kind) is Literal:
        return get_args(kind)
    if isinstance(kind, type) and issubclass(kind, Enum):
        return tuple(kind)
    if kind is bool:
        return (False, True)
    return ()


def is_number_or_choice(hint: TypeHint) -> bool:
    return bare(hint) in (int, float) or bool(choices(hint))


@cache
def validator(hint: TypeHint) -> TypeAdapter:
    # Inside a list, any type may take our rules. pydantic refuses them for a bare dataclass.
    return TypeAdapter(list[hint], config=PYDANTIC_RULES)


def check_value(name: str, value: object, hint: TypeHint) -> None:
    if isinstance(value, np.generic):
        value = value.item()
    try:
        # Training uses the value as it was given, so "0.5" must not pass for a number.
        validator(hint).validate_python([value], strict=is_number_or_choice(hint))
    except ValidationError as error:
        wanted = error.errors()[0]["msg"]
        wanted = wanted.removeprefix("Input should be ").removeprefix("Value error, ")
        for theirs, ours in PLAINER_WORDS.items():
            wanted = wanted.replace(theirs, ours)
        wanted = wanted.replace("'", "")
        raise BadInput(f"{flag(name)} must be {wanted}, not {value!r}") from None


def as_count(value: Any) -> Any:
    """1e6 is a float, but it means a whole number. Any other value stays as it is."""
    is_whole = isinstance(value, float | np.floating) and float(value).is_integer()
    return int(value) if is_whole else value


def whole_number(name: str, value: object, allowed: Range) -> int:
    count = as_count(value)
    check_value(name, count, Annotated[int, allowed])
    return int(count)


def with_counts(settings: Any) -> Any:
    settings_type: type = type(settings)
    counts = [name for name, hint in hints(settings_type).items() if bare(hint) is int]
    return replace(settings, **{name: as_count(getattr(settings, name)) for name in counts})


def check(settings: object) -> None:
    settings_type: type = type(settings)
    for name, hint in hints(settings_type).items():
        check_value(name, getattr(settings, name), hint)
