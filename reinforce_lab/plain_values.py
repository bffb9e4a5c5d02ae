"""Turn settings into the built-in types that run files and JSON can hold, and back again."""

import json
import re
from dataclasses import dataclass, fields, is_dataclass
from enum import Enum
from pathlib import PurePath
from typing import Any, get_args, get_origin

import numpy as np

from reinforce_lab.errors import BadInput
from reinforce_lab.settings import TypeHint, bare, hints

Config = dict[str, Any]  # settings by name, in plain values
SCALARS = (str, bytes, bool, int, float, complex, type(None))


@dataclass(frozen=True)
class NotSaved:
    """Stands for an object that a run file could not hold, such as a function."""

    description: str


def plain(value: object) -> Any:
    """Settings as a dict. Whatever `restore` can rebuild from its type hint becomes a built-in.

    Other objects stay as they are, and so does all that lies in a dict such as `env_kwargs`.
    """
    if is_dataclass(value) and not isinstance(value, type | NotSaved):
        return {field.name: plain(getattr(value, field.name)) for field in fields(value)}
    if isinstance(value, Enum):
        return value.name
    if isinstance(value, PurePath):
        return str(value)
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, dict):
        return dict(value)
    if isinstance(value, tuple | list) and type(value) in (tuple, list):
        return type(value)(plain(item) for item in value)
    return value


def description(value: object) -> str:
    """The same in every process, so it holds no address in memory."""
    if isinstance(value, NotSaved):
        return value.description
    return re.sub(r" at 0x\w+", "", repr(value))


def as_json(value: object) -> Any:
    """As JSON would give it back. What JSON lacks, such as a set or an infinity, becomes text."""
    value = plain(value)
    if isinstance(value, np.ndarray):
        value = value.tolist()
    if isinstance(value, dict):
        return {as_json_key(key): as_json(item) for key, item in value.items()}
    if isinstance(value, tuple | list):
        return [as_json(item) for item in value]
    if isinstance(value, set):
        members = sorted(repr(item) for item in value)
        return "{" + ", ".join(members) + "}"
    text = json.dumps(value, default=description)
    return json.loads(text, parse_constant=str)


def for_file(value: Any) -> Any:
    """In the types that a run file can give back without running any code."""
    if isinstance(value, np.generic):
        value = value.item()
    if type(value) is dict and all(is_literal(key) for key in value):
        return {key: for_file(item) for key, item in value.items()}
    if type(value) in (tuple, list):
        return type(value)(for_file(item) for item in value)
    if type(value) is np.ndarray and value.dtype.kind in "biufcUS":
        return {"__array__": value.ravel().tolist(), "dtype": value.dtype.str, "shape": value.shape}
    if is_literal(value):
        return value
    return {"__not_saved__": description(value)}


def is_literal(value: Any) -> bool:
    if type(value) in (tuple, set):
        return all(is_literal(item) for item in value)
    return type(value) in SCALARS


def from_file(value: Any) -> Any:
    """The reverse of `for_file`."""
    if type(value) in (tuple, list):
        return type(value)(from_file(item) for item in value)
    if type(value) is not dict:
        return value
    if "__array__" in value:
        return np.array(value["__array__"], value["dtype"]).reshape(value["shape"])
    if "__not_saved__" in value:
        return NotSaved(value["__not_saved__"])
    return {key: from_file(item) for key, item in value.items()}


def require_whole(value: object, place: str = "run.settings") -> None:
    if isinstance(value, NotSaved):
        raise BadInput(
            f"the run's file could not hold {value.description}. Load the run, and put that "
            f"object back as {place}"
        )
    if isinstance(value, dict | tuple | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            require_whole(item, f"{place}[{key!r}]")


def as_json_key(key: object) -> str:
    return key if isinstance(key, str) else repr(key)


def restore(hint: TypeHint, value: Any) -> Any:
    """The reverse of `plain`. A field that was not saved takes its default."""
    kind = bare(hint)
    if value is None:
        return None
    if get_origin(kind) in (tuple, list) and get_args(kind):
        item_hints = get_args(kind)
        if ... in item_hints or len(item_hints) != len(value):
            item_hints = (item_hints[0],) * len(value)
        return type(value)(map(restore, item_hints, value))
    if not isinstance(kind, type):
        return value
    if is_dataclass(kind):
        known = hints(kind)
        return kind(**{name: restore(known[name], value[name]) for name in value if name in known})
    if issubclass(kind, Enum):
        return kind[value]
    if issubclass(kind, PurePath):
        return kind(value)
    return value
