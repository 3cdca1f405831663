"""The methods paragraph."""

from typing import TYPE_CHECKING

from auxo.diagnostics import smallest_ess
from auxo.display import listed, plain
from auxo.divergence.inputs import adjustments
from auxo.divergence.pattern import CLAIM

if TYPE_CHECKING:
    from auxo.divergence.result import Divergence

COVARIANCES = {
    "independent": "independent",
    "block": "independent except for slope and slope change",
    "unstructured": "with an unstructured covariance",
}
COMPARISON_METHODS = (
    "Models were compared by leave-one-person-out cross-validation with Pareto-smoothed importance sampling "
    "(Vehtari et al. 2017), from the likelihood with the person effects integrated out. The simplest model "
    "within 4 elpd or two standard errors of the best was chosen."
)
CHECK = (
    "The broken line was checked against a model with penalised splines (Eilers and Marx 1996), and "
    "counted as contradicted where its population means left that model's simultaneous 95% band by over a "
    "quarter of the gap."
)


def methods(fit: "Divergence") -> str:
    options, sampler = fit.options, fit.info["sampler"]
    priors = "; ".join(f"{name}: {prior}" for name, prior in fit.tables["priors"].itertuples(index=False))
    outcome = f"The log of {fit.phrases.outcome}" if options.log_outcome else fit.phrases.outcome
    model = _smooth(fit, outcome) if fit.is_smooth else _line(fit, outcome)
    sentences = [*model, *_covariates(fit), f"The priors were {priors}."]
    if "change_point" in fit.draws and "change_point" not in options.prior:
        sentences.append("That of the change point was centred by a profile likelihood.")
    sentences.append(
        f"The person effects were integrated out, and {sampler['draws']:,} draws were taken in "
        f"{sampler['chains']} chains by {sampler['name']}, with the density computed by Stan (Carpenter et "
        f"al. 2017). The largest R-hat was {fit.summary['rhat'].max():.3f} and the smallest effective sample "
        f"size {smallest_ess(fit.summary):.0f} (Vehtari et al. 2021)."
    )
    if options.group:
        sentences.append(
            "Divergence was claimed when, at some age at which both groups were observed, their curves "
            f"differed by more than {fit.phrases.size(fit.info['gap'])} in one direction with posterior "
            f"probability {CLAIM} or more."
        )
    if fit.is_smooth and options.group:
        sentences.append("Its age is that at which the first such stretch began.")
    elif not fit.is_smooth and "misses" in fit.tables:
        sentences.append(CHECK)
    return " ".join([*sentences, *([COMPARISON_METHODS] if fit.parts else [])])


def _smooth(fit: "Divergence", outcome: str) -> list[str]:
    by_group = ", plus one for each group's difference" * bool(fit.options.group)
    sentences = [
        f"{outcome} was modelled as a penalised cubic spline in age (Eilers and Marx 1996){by_group}, with "
        f"{fit.info['shape']['splines']} coefficients and knots that were closer where visits were dense. "
        "Each person deviated from it by a constant plus a Matérn 3/2 process. The SDs of that deviation "
        f"and of the noise changed with age{' and differed by group' * bool(fit.options.group)}."
    ]
    if adjusted := adjustments(fit.options):
        sentences.append(f"The curves were adjusted for {listed(list(adjusted))}.")
    return sentences


def _line(fit: "Divergence", outcome: str) -> list[str]:
    options, centre = fit.options, fit.phrases.age(fit.coding.centre)
    sentences = [
        f"{outcome} was modelled as two straight lines in age that join at a change point (Buscot et al. "
        f"2017). The intercept at age {centre}, slope, slope change and change point were normal "
        f"across people, {COVARIANCES[options.covariance]}."
        if fit.info["fitted_with_corner"]
        else f"{outcome} was modelled as a straight line in age. The intercept at age {centre} "
        "and the slope were independent and normal across people."
    ]
    for columns, effects in [
        ([options.group], options.group_effects),
        (options.cohort, options.cohort_on),
        (options.baseline, options.baseline_on),
    ]:
        if any(columns) and (
            fitted := [effect.replace("_", " ") for effect in effects if effect in fit.draws]
        ):
            sentences.append(f"The mean {listed(fitted)} depended on {', '.join(map(str, columns))}.")
    if options.variance_breaks:
        breaks = ", ".join(map(plain, options.variance_breaks))
        sentences.append(f"The residual SD changed at ages {breaks}.")
    if options.autocorrelation:
        sentences.append("Residual correlation decayed exponentially with the time between visits.")
    return sentences


def _covariates(fit: "Divergence") -> list[str]:
    options, coding, sentences = fit.options, fit.coding, []
    if options.time_varying:
        gaps = "; missing values were integrated out under a normal model" if coding.incomplete else ""
        sentences.append(f"Each visit's mean also depended on {listed(options.time_varying)}{gaps}.")
    if options.log_covariate:
        sentences.append(f"Logarithms were taken of {', '.join(options.log_covariate)}.")
    return sentences
