"""auxo export: every program with example data, or the program and inputs of one fit."""

import os
import re
from importlib import import_module
from importlib.resources import files
from pathlib import Path

from stanio.json import dump_stan_json

import auxo
from auxo.cmdstan.build import STAN_FOLDER, expand, program_names
from auxo.errors import InputError
from auxo.output.destination import inputs_among
from auxo.output.folder import OutputFolder
from auxo.output.manifest import write_manifest
from auxo.output.shareable import shareable
from auxo.output.stan_files import DATA, INITS, METRIC, source_file
from auxo.result import FitLike, Result, opened

FAMILIES = ["divergence", "forecast"]
# Where a fit keeps Stan's inputs, and where they go in its export.
FIT_INPUTS = {DATA: "data.json", INITS: "inits.json", METRIC: "metric.json"}


def export(fit: FitLike | None = None, *, out: str | os.PathLike[str], overwrite: bool = False) -> list[str]:
    """Write every program with example data, or one fit's program and inputs. Returns the programs' names."""
    destination = OutputFolder(Path(out).expanduser(), "export", inputs_among({"fit": fit}), overwrite)
    destination.check()
    texts = _all_programs() if fit is None else _one_fit(opened(fit))
    texts["sample.R"] = files("auxo.exporting").joinpath("sample.R").read_text(encoding="utf-8")
    with destination.replacing() as folder:
        for name, text in texts.items():
            (folder / name).parent.mkdir(exist_ok=True)
            (folder / name).write_text(text, encoding="utf-8")
        write_manifest(folder, {"versions": {"auxo": auxo.__version__}})
    return [name.removesuffix(".stan") for name in texts if name.endswith(".stan")]


def _all_programs() -> dict[str, str]:
    examples: dict[str, dict] = {}
    for family in FAMILIES:
        examples |= import_module(f"auxo.{family}.examples").example_data()
    sources = {name: expand(STAN_FOLDER / f"{name}.stan") for name in program_names()}
    usage = """Each program stands alone, and NAME.data.json holds simulated data for it. With CmdStan:

    make -C "$CMDSTAN" STANCFLAGS=--O1 "$PWD/type2"
    ./type2 sample data file=type2.data.json

From R, with cmdstanr:

    Rscript sample.R type2.stan type2.data.json

A program without parameters runs with `sample algorithm=fixed_param`. For data, starts and a metric that
suit your own study, fit it with auxo and run `auxo export FIT --out DIR`."""
    return {
        "README.md": _readme(usage, sources),
        **{f"{name}.stan": source for name, source in sources.items()},
        **{f"{name}.data.json": dump_stan_json(examples[name]) for name in sources},
    }


def _one_fit(fit: Result) -> dict[str, str]:
    if "program" not in fit.info and fit.parts:
        example = fit.part_name(next(iter(fit.parts)))
        raise InputError(
            f"This result holds several fits. Export one of its subfolders, such as {example!r}."
        )
    if "program" not in fit.info:
        raise InputError(f"A result of kind {fit.kind!r} has no Stan program to export.")
    if missing := [name for name in FIT_INPUTS if name not in fit.files]:
        raise InputError(f"This fit cannot be exported without its {missing[0]}.")
    name = fit.info["program"]
    # The text that ran, where the fit kept it, since the installed program may be newer.
    source = fit.files.get(source_file(name)) or expand(STAN_FOLDER / f"{name}.stan")
    # The starts and the metric hold the estimates of any small group.
    shared = shareable(fit, fit.rule).result.files
    places = {kept: own if kept in shared else f"people/{own}" for kept, own in FIT_INPUTS.items()}
    data, inits, metric = places.values()
    usage = f"""The program, data, starts and dense metric of one fit.
people/data.json holds individuals' records. With CmdStan:

    make -C "$CMDSTAN" STANCFLAGS=--O1 "$PWD/{name}"
    ./{name} sample algorithm=hmc metric=dense_e metric_file={metric} \\
        init={inits} data file={data}

From R, with cmdstanr:

    Rscript sample.R {name}.stan {data} {inits} {metric}"""
    inputs = {exported: fit.files[kept] for kept, exported in places.items()}
    return {"README.md": _readme(usage, {name: source}), f"{name}.stan": source, **inputs}


def _readme(usage: str, sources: dict[str, str]) -> str:
    """Each program's opening comment and data block; stanc has given them all one layout."""
    sections = [f"# Stan programs from auxo {auxo.__version__}\n\n{usage}"]
    for name, source in sources.items():
        opening = re.split(r"^(?:functions|data) \{$", source, maxsplit=1, flags=re.MULTILINE)[0]
        (inputs,) = re.findall(r"^data \{$.*?^\}$", source, flags=re.MULTILINE | re.DOTALL)
        sections.append(f"## {name}.stan\n\n```stan\n{opening}{inputs}\n```")
    return "\n\n".join(sections) + "\n"
