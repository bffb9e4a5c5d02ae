"""Read lists, names and values as people really type them."""

import ast
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from reinforce_lab.errors import BadInput
from reinforce_lab.measure.algorithm import Algorithm
from reinforce_lab.store.files import expand_home

LIST_FLAGS = ("--methods", "--env-kwargs", "--policy", "--compare", "--figure-format")
LITERAL_WORDS = {"true": True, "false": False, "none": None, "null": None, "inf": float("inf")}
THOUSANDS = re.compile(r"[1-9]\d{0,2}(,\d{3})+")
COMMA_BEFORE_ZERO = re.compile(r"\d,0\d")

# Spaces or commas that come before another `key=`, and lie outside of quotes.
BETWEEN_PAIRS = re.compile(r"""[\s,]+(?=\w+=(?:[^"']|"[^"]*"|'[^']*')*$)""")
PAIR = re.compile(r"\s*(?P<key>\w[\w-]*)\s*=(?P<value>.*)", re.DOTALL)


def merge_list_flags(arguments: list[str]) -> list[str]:
    """A list flag that is given twice means both lists. For any other flag, the last one counts."""
    others: list[str] = []
    lists: dict[str, list[str]] = {}
    current = others
    for argument in arguments:
        name, _, value = argument.partition("=")
        name = name.replace("_", "-")
        if name in LIST_FLAGS:
            current = lists.setdefault(name, [name])
            if value:
                current.append(value)
            continue
        if argument.startswith("--"):
            current = others
        current.append(argument)
    return others + [argument for merged in lists.values() for argument in merged]


def words(typed: Iterable[str]) -> list[str]:
    """People separate a list with commas as often as with spaces."""
    return re.findall(r"[^\s,]+", " ".join(typed))


def numbers_or_words(typed: Iterable[str]) -> list[str]:
    """As `words`, but a comma may also lie inside a number. Where that is unclear, say so."""
    pieces = [piece.strip(",") for piece in " ".join(typed).split()]
    found = []
    for piece in pieces:
        could_be_thousands = len(pieces) > 1 and THOUSANDS.fullmatch(piece)
        if is_surely_thousands(piece):
            found.append(piece.replace(",", ""))
        elif could_be_thousands or COMMA_BEFORE_ZERO.search(piece):
            raise BadInput(
                f"--sweep: is {piece} one number or several? Write numbers without commas, "
                "and put spaces between them."
            )
        else:
            found += words([piece])
    return found


def is_surely_thousands(text: str) -> bool:
    """As in 1,024. Nobody would write the second of two numbers as 024."""
    return bool(THOUSANDS.fullmatch(text) and COMMA_BEFORE_ZERO.search(text))


def read_count(text: str) -> int:
    """Such as 1000, 1,000 or 1e3."""
    if THOUSANDS.fullmatch(text):
        return int(text.replace(",", ""))
    with suppress(ValueError):
        return int(text)
    with suppress(ValueError):
        if float(text).is_integer():
            return int(float(text))
    raise BadInput(f"{text} is not a whole number")


def flag_names(arguments: Iterable[str]) -> list[str]:
    """The names of the flags that were typed, as in `value_lr`, once for each time."""
    flags = [argument.partition("=")[0] for argument in arguments if argument.startswith("--")]
    return [flag.removeprefix("--").replace("-", "_") for flag in flags]


def read_path(typed: list[str]) -> Path:
    (text,) = typed
    if not text.strip():  # as from a shell variable that was never set
        raise BadInput("the path is empty; for the current folder, write a dot")
    return Path(text)


def paths(typed: Iterable[Path]) -> list[Path]:
    """A comma separates two paths, unless it is part of a name that exists."""
    found = []
    for path in typed:
        if expand_home(path).exists():
            found.append(expand_home(path))
        else:
            found += [expand_home(name) for name in str(path).split(",") if name]
    return [path.absolute() for path in found]


def plain_word(word: str) -> str:
    return word.lower().replace("_", "-").replace("ised", "ized")


def spelled(word: str, names: Sequence[str]) -> str:
    """The name that the word stands for, or else the word itself."""
    if word in names:
        return word
    by_plain_word = {plain_word(name): name for name in names}
    return by_plain_word.get(plain_word(word), word)


def read_methods(typed: Iterable[str], algorithm: Algorithm) -> tuple[str, ...]:
    names = algorithm.method_names
    methods = [spelled(word, names) for word in words(typed)]
    if not methods:
        raise BadInput(f"--methods needs at least one of {', '.join(names)}")
    for method in methods:
        algorithm.method(method)  # refuses one that does not exist
        if methods.count(method) > 1:
            raise BadInput(f"--methods: {method} is given twice")
    return tuple(methods)


def read_kwargs(typed: Iterable[str]) -> dict[str, object]:
    """KEY=VALUE pairs. Several may share one argument, and the shell may have split one in two."""
    pieces = [piece for argument in typed for piece in BETWEEN_PAIRS.split(argument)]
    texts: dict[str, str] = {}
    key = ""
    for piece in pieces:
        pair = PAIR.fullmatch(piece)
        if pair:
            key = pair["key"].replace("-", "_")
            if key in texts:
                raise BadInput(f"--env-kwargs: {key} is given twice")
            texts[key] = pair["value"]
        elif key and has_open_bracket(texts[key]):  # as in: size=(15, 25)
            texts[key] += f" {piece}"
        else:
            raise BadInput(f"--env-kwargs takes KEY=VALUE, not {piece!r}")
    return {key: literal(text.strip().removesuffix(",")) for key, text in texts.items()}


def has_open_bracket(text: str) -> bool:
    opened = sum(text.count(bracket) for bracket in "([{")
    closed = sum(text.count(bracket) for bracket in ")]}")
    return opened > closed


def literal(text: str) -> object:
    """A Python literal where the text reads as one, and otherwise the text."""
    if text.lower() in LITERAL_WORDS:
        return LITERAL_WORDS[text.lower()]
    if is_surely_thousands(text):
        text = text.replace(",", "")
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError, TypeError):
        return text
