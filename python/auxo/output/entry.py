"""What gives a Python entry point its `out=`, `overwrite=` and `min_people=`."""

import inspect
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any

import pandas as pd

from auxo.output.destination import PathLike, inputs_among
from auxo.output.disclosure import check_min_people
from auxo.output.files import OutputFile
from auxo.output.folder import OutputFolder
from auxo.result import Result


def writes_result[Found: Result](
    command: str, *, keeps_out: bool = False
) -> Callable[[Callable[..., Found]], Callable[..., Found]]:
    """Check the folder `out` before the function runs, and save its result there."""

    def decorate(analyse: Callable[..., Found]) -> Callable[..., Found]:
        def entry(
            *given: Any,
            out: PathLike | None = None,
            overwrite: bool = False,
            min_people: int | None = None,
            **named: Any,
        ) -> Found:
            check_min_people(min_people)
            inputs = _inputs(analyse, given, named)
            if out is not None:
                OutputFolder(Path(out).expanduser(), command, inputs, overwrite).check()
            result = analyse(*given, **named, **({"out": out} if keeps_out else {}))
            return result.save(out, overwrite=overwrite, min_people=min_people, inputs=inputs)

        return _standing_for(analyse, entry)

    return decorate


def writes_table(command: str) -> Callable[[Callable[..., pd.DataFrame]], Callable[..., pd.DataFrame]]:
    """Check the file `out` before the function runs, and write its table there."""

    def decorate(make: Callable[..., pd.DataFrame]) -> Callable[..., pd.DataFrame]:
        def entry(
            *given: Any, out: PathLike | None = None, overwrite: bool = False, **named: Any
        ) -> pd.DataFrame:
            if out is None:
                return make(*given, **named)
            file = OutputFile(Path(out).expanduser(), command, _inputs(make, given, named), overwrite)
            file.check()
            file.write(table := make(*given, **named))
            return table

        return _standing_for(make, entry)

    return decorate


def _inputs(function: Callable[..., object], given: tuple[Any, ...], named: dict[str, Any]) -> list[Path]:
    return inputs_among({**inspect.signature(function).bind_partial(*given).arguments, **named})


def _standing_for[Found](function: Callable[..., Found], entry: Callable[..., Found]) -> Callable[..., Found]:
    """The entry under the function's name, with the parameters of both for help() to show."""
    own = inspect.signature(function)
    added = [p for p in inspect.signature(entry).parameters.values() if p.kind == p.KEYWORD_ONLY]
    parameters = {parameter.name: parameter for parameter in [*own.parameters.values(), *added]}
    wraps(function)(entry)
    vars(entry)["__signature__"] = own.replace(parameters=sorted(parameters.values(), key=lambda p: p.kind))
    return entry
