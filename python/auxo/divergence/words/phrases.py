"""Groups, ages, sizes and probabilities as a reader would say them."""

from dataclasses import dataclass

from auxo.display import number, plain
from auxo.divergence.ages import round_step
from auxo.divergence.coding import Coding
from auxo.divergence.options import LINE, SMOOTH, Options, type_of

NOT_NAMES = {"true", "false", "yes", "no"}


@dataclass(frozen=True)
class Phrases:
    options: Options
    coding: Coding
    age_unit: str

    @property
    def outcome(self) -> str:
        return self.options.outcome_label or self.options.outcome

    @property
    def reference(self) -> str:
        return self.group(self.coding.groups[0])

    def group(self, level: str) -> str:
        """A code means nothing without its column."""
        if sum(map(str.isalpha, level)) > 1 and level.casefold() not in NOT_NAMES:
            return f"the {level} group"
        column = str(self.options.group)
        return f"group {level}" if column.casefold() == "group" else f"the group with {column} {level}"

    def age(self, age: float) -> str:
        """To about a hundredth of the range."""
        step = round_step((self.coding.last_age - self.coding.first_age) / 100)
        return plain(round(age / step) * step)

    def ages(self, first: float, last: float) -> str:
        ends = self.age(first), self.age(last)
        return f"at age {ends[0]}" if ends[0] == ends[1] else f"from age {ends[0]} to {ends[1]}"

    def size(self, value: float, error: float | None = None) -> str:
        return f"{number(value, error)} {self.options.outcome_unit or ''}".strip()


def estimate(value: float, lower: float, upper: float, unit: str = "", *, named: bool = True) -> str:
    value_text, lower_text, upper_text = (number(x, upper - lower) for x in (value, lower, upper))
    interval = f"{'95% interval ' * named}{lower_text} to {upper_text}"
    return f"{value_text} {unit}".strip() + f" ({interval})"


def chance(probability: float) -> str:
    return (
        "above 0.999"
        if probability > 0.999
        else "below 0.001"
        if probability < 0.001
        else f"{probability:.3f}"
    )


def model_name(label: str) -> str:
    if label in (SMOOTH, LINE):
        return "the smooth model" if label == SMOOTH else "the straight line"
    return (
        f"the broken line of type {roman}"
        if (roman := type_of(label))
        else f"the broken line of model {label}"
    )


def capitalised(text: str) -> str:
    return text[0].upper() + text[1:]
