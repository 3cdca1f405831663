"""What the user asked for, checked before any table is read."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from auxo.arguments import as_list, check_seed
from auxo.errors import InputError

EFFECTS = ("intercept", "slope", "slope_change", "change_point")
# The effects in which the groups differ, in the models of Buscot et al. (2017).
MODELS: dict[str, tuple[str, ...]] = {
    "A": (),
    "B": ("intercept",),
    "C": ("slope",),
    "D": ("slope_change",),
    "E": ("change_point",),
    "F": ("slope_change", "change_point"),
    "G": ("intercept", "change_point"),
    "H": EFFECTS,
}
TYPES = {"I": "D", "II": "E", "III": "F"}
LINE = "line"  # no corner; the groups differ in intercept and slope
SMOOTH = "smooth"
LADDER = "all"
DEFAULT = "default"  # type III or model A where the smooth model bears it out, and otherwise that model
WORDS = (LINE, SMOOTH, LADDER, DEFAULT)
CORRELATIONS = {"independent": 0, "block": 1, "unstructured": 6}
COVARIATE_MEANS = ("group-age", "common")

type Prior = float | Sequence[float]


@dataclass(frozen=True)
class Options:
    """The fields are the flags of `auxo diverge`."""

    outcome: str
    log_outcome: bool = False
    outcome_label: str | None = None
    outcome_unit: str | None = None
    group: str | None = None
    reference: str | None = None
    model: str | None = None
    differ: Sequence[str] | None = None
    centre: float | None = None
    cohort: Sequence[str] = ()
    cohort_on: Sequence[str] = EFFECTS
    baseline: Sequence[str] = ()
    baseline_on: Sequence[str] = EFFECTS
    time_varying: Sequence[str] = ()
    log_covariate: Sequence[str] = ()
    effect_by_group: bool = False
    covariate_mean: str = "group-age"
    covariance: str = "block"
    variance_breaks: Sequence[float] = ()
    autocorrelation: bool = False
    gap: float | None = None
    prior: Mapping[str, Prior] = field(default_factory=dict)
    prior_only: bool = False
    sensitivity: bool = False
    seed: int = 1
    max_seconds: float | None = None

    def __post_init__(self) -> None:
        check_seed(self.seed)
        for name in ("cohort", "baseline", "time_varying", "log_covariate"):
            self._set(name, tuple(as_list(getattr(self, name) or ())))
        for name in ("cohort_on", "baseline_on", *(["differ"] if self.differ is not None else [])):
            self._set(name, _effects(name, getattr(self, name)))
        self._set("variance_breaks", tuple(sorted({float(age) for age in self.variance_breaks})))
        self._set("reference", None if self.reference is None else str(self.reference))
        self._set("model", self._model_name())
        self._check_choices()
        self._check_columns()
        self._check_smooth()

    @property
    def group_effects(self) -> tuple[str, ...]:
        """The effects in which the groups differ."""
        if self.model == LINE:
            return EFFECTS[:2] if self.group else ()
        if self.model == SMOOTH:
            return ()
        return tuple(self.differ) if self.differ is not None else MODELS[str(self.model)]

    @property
    def label(self) -> str:
        """The model's name in tables."""
        return self.model or "+".join(self.group_effects)

    @property
    def default_line(self) -> str:
        return TYPES["III"] if self.group else "A"

    def _set(self, name: str, value: object) -> None:
        object.__setattr__(self, name, value)

    def _model_name(self) -> str | None:
        if self.differ is not None:
            if self.model is not None:
                raise InputError("Give --model or --differ, not both: each says how the groups differ.")
            letter = next((letter for letter, effects in MODELS.items() if effects == self.differ), None)
            self._set("differ", None if letter else self.differ)
            return letter
        if self.model is None:
            return self.default_line if self.prior_only else DEFAULT
        name = str(self.model).strip()
        name = name.lower() if name.lower() in WORDS else TYPES.get(name.upper(), name.upper())
        if name not in (*MODELS, *WORDS):
            raise InputError(f"--model is {self.model!r}; choose I, II, III, A to H, line, smooth or all.")
        return name

    def _check_choices(self) -> None:
        for flag, value, choices in [
            ("--covariance", self.covariance, CORRELATIONS),
            ("--covariate-mean", self.covariate_mean, COVARIATE_MEANS),
        ]:
            if value not in choices:
                raise InputError(f"{flag} is {value!r}; choose from {', '.join(choices)}.")
        for flag, number in [("--gap", self.gap), ("--max-seconds", self.max_seconds)]:
            if number is not None and not 0 < number < math.inf:
                raise InputError(f"{flag} must be above zero, not {number}.")
        if not all(math.isfinite(age) for age in [self.centre or 0, *self.variance_breaks]):
            raise InputError("--centre and --variance-breaks must be finite ages.")
        if self.prior_only and (self.model in (LADDER, DEFAULT) or self.sensitivity):
            raise InputError(
                "--prior-only draws from one model's priors: drop --model all and --sensitivity."
            )

    def _check_columns(self) -> None:
        if not self.group:
            if self.model not in ("A", LINE, SMOOTH, DEFAULT):
                raise InputError("This model compares groups: name their column with --group.")
            if self.reference is not None or self.effect_by_group:
                raise InputError("--reference and --effect-by-group need --group.")
        if self.effect_by_group and not self.time_varying:
            raise InputError("--effect-by-group needs a --time-varying covariate.")
        if unknown := set(self.log_covariate) - {*self.baseline, *self.time_varying}:
            raise InputError(f"--log-covariate {min(unknown)} is not a --baseline or --time-varying column.")
        columns = [self.outcome, self.group, *self.cohort, *self.baseline, *self.time_varying]
        named = [column.strip().casefold() for column in columns if column]
        if twice := {column for column in named if named.count(column) > 1}:
            raise InputError(f"Column {min(twice)!r} is given two roles; each column can have one.")

    def _check_smooth(self) -> None:
        for_lines = {
            "--covariance": self.covariance != "block",
            "--variance-breaks": self.variance_breaks,
            "--autocorrelation": self.autocorrelation,
        }
        if self.model == SMOOTH and (flags := [flag for flag, given in for_lines.items() if given]):
            raise InputError(
                f"{flags[0]} is for broken lines. The smooth model always learns how spread, noise and "
                "correlation change with age."
            )


def type_of(model: str) -> str | None:
    """The divergence type, I to III, that a model's letter stands for."""
    return next((roman for roman, letter in TYPES.items() if letter == model), None)


def _effects(option: str, value: str | Sequence[str]) -> tuple[str, ...]:
    names = {name.strip().lower().replace("-", "_") for text in as_list(value) for name in text.split(",")}
    if not names or not names <= set(EFFECTS):
        flag = "--" + option.replace("_", "-")
        raise InputError(f"{flag} takes one or more of {', '.join(EFFECTS)}, not {value!r}.")
    return tuple(effect for effect in EFFECTS if effect in names)
