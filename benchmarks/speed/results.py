"""One measured figure, and how it is printed."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Result:
    """A figure with its target, if it has one."""

    case: str
    measure: str
    value: float
    unit: str
    #: The least and the greatest value among the rounds.
    spread: tuple[float, float] | None = None
    at_least: float | None = None
    at_most: float | None = None
    #: Whether every model behind the figure learned its task. If not, the figure means nothing.
    learned: bool = True
    note: str = ""

    @property
    def met(self) -> bool | None:
        """Whether the target holds, or None where there is none."""
        if self.at_least is not None:
            return self.learned and self.value >= self.at_least
        if self.at_most is not None:
            return self.learned and self.value <= self.at_most
        return None

    def __str__(self) -> str:
        spread = "[{}, {}]".format(*map(_number, self.spread)) if self.spread else ""
        remarks = [] if self.learned else ["DID NOT LEARN"]
        if self.met is not None:
            bound = f"<= {self.at_most:g}" if self.at_least is None else f">= {self.at_least:g}"
            remarks.append(f"target {bound}: {'met' if self.met else 'MISSED'}")
        figure = f"{self.measure:45}{_number(self.value):>8} {self.unit:8}{spread:18}"
        return (figure + "  ".join([*remarks, self.note])).rstrip()


def _number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:#.3g}"
