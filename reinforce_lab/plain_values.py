"""Turn settings into the built-in types that run files and JSON can hold, and back again."""

import json
from dataclasses import fields, is_dataclass
from enum import Enum
from pathlib import PurePath
from typing import Any, get_args, get_origin

import numpy as np

from reinforce_lab.settings import TypeHint, bare, hints

Config = dict[str, Any]  # settings by name, in plain values
SCALARS = str | bytes | int | float | complex | None


def plain(value: object) -> Any:
    """In built-in types alone, which a run file can give back without running any code."""
    if is_dataclass(value):
        return {field.name: plain(getattr(value, field.name)) for field in fields(value)}
    if isinstance(value, Enum):
        return value.name
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    for container in (tuple, list, set):
        if isinstance(value, container):
            return container(plain(item) for item in value)
    if isinstance(value, SCALARS):
        return value
    return str(value)


def as_json(value: object) -> Any:
    """As JSON would give it back. What JSON lacks, such as a set or an infinity, becomes text."""
    value = plain(value)
    if isinstance(value, dict):
        return {as_json_key(key): as_json(item) for key, item in value.items()}
    if isinstance(value, tuple | list):
        return [as_json(item) for item in value]
    if isinstance(value, set):
        members = sorted(repr(item) for item in value)
        return "{" + ", ".join(members) + "}"
    text = json.dumps(value, default=repr)
    return json.loads(text, parse_constant=str)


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
