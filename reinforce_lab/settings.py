"""Check, save and restore a dataclass of settings, by what its fields declare."""

import json
import math
from dataclasses import dataclass, fields, is_dataclass
from enum import Enum
from functools import cache
from numbers import Integral, Real
from pathlib import PurePath
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin, get_type_hints

import numpy as np

from reinforce_lab.errors import BadInput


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
            return f"{'above' if self.but == self.low else 'at least'} {self.low:,}"
        return f"from {self.low:,} to {self.high:,}" + f" (not {self.but})" * (self.but is not None)


POSITIVE = Range(0, but=0)
SEEDS = Range(0, 2**32 - 1)


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


@cache
def hints(settings_type: type) -> dict[str, Any]:
    return get_type_hints(settings_type, include_extras=True)


def bare(hint: Any) -> Any:
    """The type without its annotations, and without `| None`."""
    if get_origin(hint) is Annotated:
        return bare(get_args(hint)[0])
    if get_origin(hint) in (Union, UnionType):
        kinds = [kind for kind in get_args(hint) if kind is not NoneType]
        return bare(kinds[0]) if len(kinds) == 1 else hint
    return hint


def choices(hint: Any) -> tuple:
    """All the values of a Literal, an enum or a bool. Other types have none."""
    kind = bare(hint)
    if get_origin(kind) is Literal:
        return get_args(kind)
    if isinstance(kind, type) and issubclass(kind, Enum):
        return tuple(kind)
    return (False, True) if kind is bool else ()


def check_value(name: str, value: Any, hint: Any) -> None:
    def require(holds: bool, what: object) -> None:
        if not holds:
            raise BadInput(f"{flag(name)} must be {what}, not {value!r}")

    if value is None:
        return
    if bare(hint) is int:
        require(isinstance(value, Integral), "a whole number")
    if bare(hint) is float:
        require(isinstance(value, Real) and math.isfinite(value), "a finite number")
    if allowed := choices(hint):
        require(value in allowed, " or ".join(str(plain(each)) for each in allowed))
    if get_origin(bare(hint)) is dict:
        require(isinstance(value, dict), "a dict")
    for part in (hint, *get_args(hint)):  # the Range may lie inside or outside of `| None`
        for limits in getattr(part, "__metadata__", ()):
            require(not isinstance(limits, Range) or value in limits, limits)


def check(settings: Any) -> None:
    for name, hint in hints(settings.__class__).items():
        check_value(name, getattr(settings, name), hint)


def plain(value: Any) -> Any:
    """In built-in types alone, which a run file can hold and give back without running code."""
    if is_dataclass(value):
        return {field.name: plain(getattr(value, field.name)) for field in fields(value)}
    if isinstance(value, Enum):
        return value.name
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    if isinstance(value, dict):
        return {key: plain(each) for key, each in value.items()}
    for kind in tuple, list, set:
        if isinstance(value, kind):
            return kind(map(plain, value))
    return value if isinstance(value, str | bytes | int | float | complex | None) else str(value)


def as_json(value: Any) -> Any:
    """As JSON gives it back. What JSON lacks, such as a set or an infinity, becomes text."""
    if isinstance(value := plain(value), dict):
        return {key if isinstance(key, str) else repr(key): as_json(value[key]) for key in value}
    if isinstance(value, tuple | list):
        return list(map(as_json, value))
    if isinstance(value, set):
        return "{" + ", ".join(sorted(map(repr, value))) + "}"
    return json.loads(json.dumps(value, default=repr), parse_constant=str)


def restore(hint: Any, value: Any) -> Any:
    """The reverse of `plain`. A field that was not saved takes its default."""
    kind = bare(hint)
    if value is None:
        return None
    if get_origin(kind) in (tuple, list) and (parts := get_args(kind)):
        parts = parts if len(parts) == len(value) and ... not in parts else parts[:1] * len(value)
        return type(value)(map(restore, parts, value))
    if not isinstance(kind, type):
        return value
    if is_dataclass(kind):
        known = hints(kind)
        return kind(**{key: restore(known[key], value[key]) for key in value if key in known})
    if issubclass(kind, Enum):
        return kind[value]
    return kind(value) if issubclass(kind, PurePath) else value
