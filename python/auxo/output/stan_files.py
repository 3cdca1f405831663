"""The files with which a fit can be run again from any Stan interface."""

from stanio.json import dump_stan_json

from auxo.cmdstan.build import Program
from auxo.sampling.modes import Mode

DATA, INITS, METRIC = "people/stan/data.json", "stan/inits.json", "stan/metric.json"


def source_file(program: str) -> str:
    return f"stan/{program}.stan"


def stan_files(program: Program, data_json: str, mode: Mode) -> dict[str, str]:
    return {
        DATA: data_json,
        INITS: dump_stan_json(mode.point),
        METRIC: dump_stan_json({"inv_metric": mode.covariance}),
        source_file(program.name): program.source,
    }
