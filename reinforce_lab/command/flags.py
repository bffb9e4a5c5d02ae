"""Read a command's flags as people type them, run it, and turn its end into an exit status."""

import ast
import re
import sys
import traceback
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, make_dataclass
from pathlib import Path
from typing import Annotated, Any

import tyro

from reinforce_lab.errors import BadInput, RunFailed
from reinforce_lab.measure.run import REFERENCE, Algorithm
from reinforce_lab.notes import say
from reinforce_lab.settings import SEEDS, Range, bare, check, check_value, choices, hints, plain
from reinforce_lab.store.files import home

LISTS = ("--methods", "--env-kwargs", "--policy", "--compare", "--figure-format")
WORDS = {"true": True, "false": False, "none": None, "null": None, "inf": float("inf")}
SWITCHES = {"off": False, "no": False, "0": False, "on": True, "yes": True, "1": True}


@dataclass
class Shared:
    methods: Annotated[tuple[str, ...], tyro.conf.arg(metavar="NAME ...")] = (REFERENCE, "baseline")
    """any of the methods above, or module:Class of your own"""
    workers: Annotated[int | None, Range(1, 256)] = None  # processes; None takes the usable cores
    output_dir: Path = Path("output")  # reports and GIFs here are replaced, runs are kept


def run_command(algorithm: Algorithm, options_type: type, body: Callable, to_go_on: str) -> None:
    """Call `body(algorithm, settings, options)`."""
    registry = tyro.constructors.ConstructorRegistry()
    pairs = tyro.constructors.PrimitiveConstructorSpec(
        "*", "KEY=VALUE ...", read_kwargs, lambda x: isinstance(x, dict), lambda x: [*map(str, x)]
    )
    registry.primitive_rule(lambda info: pairs if info.type == dict[str, Any] else None)
    flags: Any = tyro.cli(
        make_dataclass("Flags", [("run", algorithm.settings_type), ("command", options_type)]),
        description=f"Methods: {' '.join(algorithm.method_names)}",
        args=merged(sys.argv[1:]),
        config=(tyro.conf.OmitArgPrefixes, tyro.conf.FlagCreatePairsOff),
        registry=registry,
    )
    try:
        check(flags.run)
        check(options := flags.command)
        options.output_dir = home(options.output_dir)
        options.methods = read_methods(options.methods, algorithm)
        return body(algorithm, flags.run, options)
    except BadInput as error:
        status, message = 2, f"error: {error}"
    except RunFailed as error:
        status, message = 1, f"{error.traceback}error: {error}\nFinished runs are kept."
    except KeyboardInterrupt:
        status, message = 130, f"Interrupted. Finished runs are kept. {to_go_on}"
    except BrokenPipeError:  # as under `| head`; the files are written by then
        status, message = 1, ""
    except (Exception, SystemExit):  # a bug, or a sys.exit() that would pass for success
        status, message = 1, traceback.format_exc().rstrip()
    say(message)
    raise SystemExit(status)


def merged(arguments: list[str]) -> list[str]:
    """A list flag that is given twice means both lists. For any other, the last one counts."""
    groups: dict[object, list[str]] = {"": (current := [])}
    for index, argument in enumerate(arguments):
        name, _, value = argument.partition("=")
        if (name := name.replace("_", "-")) in LISTS:
            current, argument = groups.setdefault(name, [name]), value
        elif argument.startswith("--"):
            current = groups[index] = []
        current += [argument] if argument or name not in LISTS else []
    return [argument for group in groups.values() for argument in group]


def words(typed: Iterable[str]) -> list[str]:
    """People separate a list with commas as often as with spaces."""
    return re.findall(r"[^\s,]+", " ".join(typed))


def paths(typed: Iterable[Path]) -> list[Path]:
    """A comma separates two of them, unless it is part of a name that exists."""
    names = (x for each in typed for x in ([each] if home(each).exists() else str(each).split(",")))
    return [home(name) for name in names if name]


def plain_word(word: str) -> str:
    return word.lower().replace("_", "-").replace("ised", "ized")


def spelled(word: str, names: Sequence[str]) -> str:
    return word if word in names else {plain_word(x): x for x in names}.get(plain_word(word), word)


def read_methods(typed: Iterable[str], algorithm: Algorithm) -> tuple[str, ...]:
    names = algorithm.method_names
    methods = [spelled(word, names) for word in words(typed)]
    if not methods:
        raise BadInput(f"--methods needs at least one of {', '.join(names)}")
    for method in methods:
        algorithm.method(method)
        if methods.count(method) > 1:
            raise BadInput(f"--methods: {method} is given twice")
    return tuple(methods)


def read_kwargs(typed: Iterable[str]) -> dict[str, Any]:
    """A value is a Python literal where it reads as one, and otherwise text."""
    texts: dict[str, str] = {}
    key = ""
    for argument in typed:
        # Several pairs may share an argument, and the shell splits "(15, 25)" in two.
        for piece in re.split(r"""[\s,]+(?=\w+=(?:[^"']|"[^"]*"|'[^']*')*$)""", argument):
            if match := re.fullmatch(r"\s*(\w[\w-]*)\s*=(.*)", piece, re.DOTALL):
                if (key := match[1].replace("-", "_")) in texts:
                    raise BadInput(f"--env-kwargs: {key} is given twice")
                texts[key] = match[2]
            elif key and sum(map(texts[key].count, "([{")) > sum(map(texts[key].count, ")]}")):
                texts[key] += f" {piece}"
            else:
                raise BadInput(f"--env-kwargs takes KEY=VALUE, not {piece!r}")
    return {key: literal(text.strip().removesuffix(",")) for key, text in texts.items()}


def literal(text: str) -> Any:
    try:
        return WORDS[text.lower()] if text.lower() in WORDS else plain(ast.literal_eval(text))
    except (ValueError, SyntaxError, TypeError):
        return text


def read_sweep(typed: Iterable[str] | None, settings_type: type) -> tuple[str, list[Any]]:
    """The name of a setting or `seed`, and its values. No sweep has no name, and one value."""
    if typed is None:
        return "", [None]
    if sum(argument.partition("=")[0] == "--sweep" for argument in sys.argv) > 1:
        raise BadInput("--sweep is given twice: it takes one flag, with all its values")
    if len(given := words(word.replace("=", " ") for word in typed)) < 2:
        raise BadInput("--sweep needs a flag's name and its values, as in: --sweep lr 5e-4 2e-3")
    fields = hints(settings_type) | {"seed": Annotated[int, SEEDS]}
    known = [name for name, hint in fields.items() if bare(hint) in (int, float) or choices(hint)]
    if (name := given[0].lstrip("-").replace("-", "_").lower()) not in known:
        raise BadInput(f"--sweep takes a number or choice of a run: {', '.join(known)}; not {name}")
    kind, values = bare(fields[name]), list[Any]()
    spellings = {plain_word(str(plain(each))): each for each in choices(fields[name])}
    for text in given[1:]:
        value = (spellings | SWITCHES if kind is bool else spellings).get(plain_word(text), text)
        with suppress(ValueError):  # what stays text, the check refuses
            value = value if spellings else kind(text)
        check_value(name, value, fields[name])
        if value in values:
            raise BadInput(f"--sweep: the value {plain(value)} is given twice")
        values.append(value)
    return name, values
