"""Read --sweep."""

from collections.abc import Iterable
from typing import Annotated, Any

from reinforce_lab.command.flags import plain_word, words
from reinforce_lab.errors import BadInput
from reinforce_lab.settings import SEEDS, bare, check_value, choices, flag, hints, plain


def read_sweep(typed: Iterable[str], settings_type: type) -> tuple[str, list[Any]]:
    """The name of a setting or `seed`, and its values."""
    fields = hints(settings_type) | {"seed": Annotated[int, SEEDS]}
    fields = {
        name: hint for name, hint in fields.items() if bare(hint) in (int, float) or choices(hint)
    }
    given = words(word.replace("=", " ") for word in typed)
    if len(given) < 2:
        raise BadInput("--sweep needs a flag's name and its values, as in: --sweep lr 5e-4 2e-3")
    name = given[0].lstrip("-").replace("-", "_").lower()
    if name not in fields:
        known = ", ".join(flag(each)[2:] for each in fields)
        raise BadInput(
            f"--sweep: {given[0]!r} is not a number or choice of a run; choose from {known}"
        )
    values: list[Any] = []
    for text in given[1:]:
        try:
            value = read_value(text, fields[name])
            check_value(name, value, fields[name])
        except BadInput as error:
            raise BadInput(f"--sweep: {error}") from None
        if value in values:
            raise BadInput(f"--sweep: the value {plain(value)} is given twice")
        values.append(value)
    return name, values


def read_value(text: str, hint: Any) -> Any:
    """Text that is no value of this type stays text, for the check to refuse."""
    if allowed := choices(hint):
        spellings = {plain_word(str(plain(each))): each for each in allowed}
        if bare(hint) is bool:
            spellings |= {"off": False, "no": False, "0": False, "on": True, "yes": True, "1": True}
        return spellings.get(plain_word(text), text)
    try:
        return bare(hint)(text)
    except ValueError:
        return text
