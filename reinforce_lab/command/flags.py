"""Read the flags that both commands share, as people type them."""

import ast
import re
import sys
from collections.abc import Iterable
from dataclasses import make_dataclass
from typing import Annotated, Any, TypeVar

import tyro

from reinforce_lab.errors import BadInput
from reinforce_lab.measure.run import REFERENCE, Algorithm

T = TypeVar("T")

MethodsFlag = Annotated[
    tuple[str, ...],
    tyro.conf.arg(metavar="NAME ...", help="any of the methods above, or module:Class of your own"),
]
DEFAULT_METHODS = (REFERENCE, "baseline")
LISTS = ("--methods", "--env-kwargs", "--policy", "--compare", "--figure-format")
WORDS = {"true": True, "false": False, "none": None, "null": None, "inf": float("inf")}


def parse_flags(algorithm: Algorithm, options_type: type[T], description: str) -> tuple[Any, T]:
    """The script's settings, and the command's own options. Exits on --help and on bad syntax."""
    registry = tyro.constructors.ConstructorRegistry()
    pairs = tyro.constructors.PrimitiveConstructorSpec(
        nargs="*",
        metavar="KEY=VALUE ...",
        instance_from_str=read_kwargs,
        is_instance=lambda value: isinstance(value, dict),
        str_from_instance=lambda given: [f"{key}={value}" for key, value in given.items()],
    )
    registry.primitive_rule(lambda info: pairs if info.type == dict[str, Any] else None)
    flags: Any = tyro.cli(
        make_dataclass("Flags", [("run", algorithm.settings_type), ("command", options_type)]),
        description=f"{description}\n\nMethods: {' '.join(algorithm.methods)}",
        args=merged(sys.argv[1:]),
        config=(tyro.conf.OmitArgPrefixes, tyro.conf.FlagCreatePairsOff),
        registry=registry,
    )
    return flags.run, flags.command


def merged(arguments: list[str]) -> list[str]:
    """A list flag that is given twice means both lists. For any other, the last one counts."""
    groups: list[list[str]] = [[]]
    first: dict[str, list[str]] = {}
    current = groups[0]
    for argument in arguments:
        name, _, value = argument.partition("=")
        name = name.replace("_", "-")
        if name not in LISTS:
            if argument.startswith("--"):
                groups.append(current := [])
            current.append(argument)
            continue
        if name not in first:
            groups.append(first.setdefault(name, [name]))
        current = first[name]
        current += [value] * bool(value)
    return [argument for group in groups for argument in group]


def words(typed: Iterable[str]) -> list[str]:
    """People separate a list with commas as often as with spaces."""
    return re.findall(r"[^\s,]+", " ".join(typed))


def plain_word(word: str) -> str:
    return word.lower().replace("_", "-").replace("ised", "ized")


def read_methods(typed: Iterable[str], algorithm: Algorithm) -> tuple[str, ...]:
    spellings = {plain_word(name): name for name in algorithm.methods}
    methods = [
        word if word in algorithm.methods else spellings.get(plain_word(word), word)
        for word in words(typed)
    ]
    if not methods:
        raise BadInput(f"--methods needs at least one of {', '.join(algorithm.methods)}")
    for method in methods:
        algorithm.method(method)
        if methods.count(method) > 1:
            raise BadInput(f"--methods: {method} is given twice")
    return tuple(methods)


def read_kwargs(typed: Iterable[str]) -> dict[str, Any]:
    """A value is a Python literal where it reads as one, and otherwise text."""
    pairs: list[list[str]] = []
    for argument in typed:
        # Several pairs may share an argument, and the shell splits "(15, 25)" in two.
        for piece in re.split(r"""[\s,]+(?=\w+=(?:[^"']|"[^"]*"|'[^']*')*$)""", argument):
            if match := re.fullmatch(r"\s*(\w[\w-]*)\s*=(.*)", piece, re.DOTALL):
                pairs.append([match[1].replace("-", "_"), match[2]])
            elif pairs and sum(map(pairs[-1][1].count, "([{")) > sum(
                map(pairs[-1][1].count, ")]}")
            ):
                pairs[-1][1] += f" {piece}"
            else:
                raise BadInput(f"--env-kwargs takes KEY=VALUE, not {piece!r}")
    keys = [key for key, _ in pairs]
    if twice := [key for key in keys if keys.count(key) > 1]:
        raise BadInput(f"--env-kwargs: {twice[0]} is given twice")
    return {key: literal(text.strip().removesuffix(",")) for key, text in pairs}


def literal(text: str) -> Any:
    try:
        return WORDS[text.lower()] if text.lower() in WORDS else ast.literal_eval(text)
    except (ValueError, SyntaxError):
        return text
