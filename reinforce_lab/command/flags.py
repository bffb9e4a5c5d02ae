"""Read a command's flags, run it, and turn the way it ends into an exit status."""

from __future__ import annotations

import builtins
import shlex
import sys
import traceback
from collections.abc import Callable, Sequence
from dataclasses import make_dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar, get_origin

import tyro
from tyro.constructors import ConstructorRegistry, PrimitiveConstructorSpec

from reinforce_lab.command.options import SharedOptions
from reinforce_lab.command.sources import one_version
from reinforce_lab.command.spelling import (
    flag_names,
    merge_list_flags,
    read_count,
    read_kwargs,
    read_methods,
    read_path,
)
from reinforce_lab.errors import BadInput, RunFailed
from reinforce_lab.measure.algorithm import Algorithm
from reinforce_lab.notes import print_in_any_encoding, say
from reinforce_lab.settings import check
from reinforce_lab.start_up import running_a_command
from reinforce_lab.store.files import expand_home

if TYPE_CHECKING:
    from reinforce_with_baseline import Settings

CommandOptions = TypeVar("CommandOptions", bound=SharedOptions)

KEY_VALUE_PAIRS: PrimitiveConstructorSpec = PrimitiveConstructorSpec(
    nargs="*",
    metavar="KEY=VALUE ...",
    instance_from_str=read_kwargs,
    is_instance=lambda value: isinstance(value, dict),
    str_from_instance=lambda pairs: [f"{key}={value}" for key, value in pairs.items()],
)
COUNT: PrimitiveConstructorSpec = PrimitiveConstructorSpec(
    nargs=1,
    metavar="INT",
    instance_from_str=lambda typed: read_count(typed[0]),
    is_instance=lambda value: isinstance(value, int),
    str_from_instance=lambda count: [str(count)],
)
NONEMPTY_PATH: PrimitiveConstructorSpec = PrimitiveConstructorSpec(
    nargs=1,
    metavar="PATH",
    instance_from_str=read_path,
    is_instance=lambda value: isinstance(value, Path),
    str_from_instance=lambda path: [str(path)],
)


def run_command(
    algorithm: Algorithm,
    options_type: type[CommandOptions],
    command: Callable[[Algorithm, Settings, CommandOptions], None],
    flags: Sequence[str] | None,
) -> None:
    print_in_any_encoding()
    settings, options = read_flags(algorithm, options_type, words_of(flags))
    try:
        check(settings)
        check(options)
        # An environment may change the current folder, so fix the paths before any is made.
        options.output_dir = expand_home(options.output_dir).absolute()
        with running_a_command(), one_version():
            options.methods = read_methods(options.methods, algorithm)
            command(algorithm, settings, options)
    except BadInput as error:
        stop(2, f"error: {error}")
    except RunFailed as error:
        stop(1, f"{error.traceback}error: {error}\nFinished runs are kept.")
    except KeyboardInterrupt:
        stop(130, f"Interrupted. Finished runs are kept. {options.after_interrupt()}")
    except BrokenPipeError:  # as under `| head`; the files are written by then
        stop(1, "")
    except (Exception, SystemExit):  # a bug, or a sys.exit() that would pass for success
        stop(1, traceback.format_exc().rstrip())


def stop(status: int, message: str) -> NoReturn:
    say(message)
    raise SystemExit(status) from None


def words_of(flags: Sequence[str] | None) -> list[str]:
    """The flags that `main` was given, or else those of the command line."""
    if flags is None:
        return [] if command_line_is_the_kernels() else sys.argv[1:]
    if isinstance(flags, str):
        return shlex.split(flags)
    return [str(word) for word in flags]


def command_line_is_the_kernels() -> bool:
    """In a notebook it holds the flags that started the kernel, unless `%run` has put others."""
    shell = getattr(builtins, "get_ipython", lambda: None)()
    words = sys.argv[1:]
    return hasattr(shell, "kernel") and words == sys.orig_argv[-len(words) :]


def read_flags(
    algorithm: Algorithm, options_type: type[CommandOptions], words: list[str]
) -> tuple[Settings, CommandOptions]:
    """Every field of the settings and of the options is a flag."""
    both = make_dataclass("Flags", [("run", algorithm.settings_type), ("command", options_type)])
    registry = ConstructorRegistry()
    registry.primitive_rule(lambda info: KEY_VALUE_PAIRS if get_origin(info.type) is dict else None)
    registry.primitive_rule(lambda info: NONEMPTY_PATH if info.type is Path else None)
    registry.primitive_rule(lambda info: COUNT if info.type is int else None)
    flags: Any = tyro.cli(
        both,
        description=f"Methods: {' '.join(algorithm.method_names)}",
        args=merge_list_flags(words),
        config=(tyro.conf.OmitArgPrefixes, tyro.conf.FlagCreatePairsOff),
        registry=registry,
    )
    flags.command.typed = flag_names(words)
    return flags.run, flags.command
