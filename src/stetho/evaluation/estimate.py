"""A measured figure."""

from stetho.settings import Settings


class Estimate(Settings):
    """A value with its 95% interval over patients."""

    value: float
    low: float
    high: float

    def __format__(self, spec: str) -> str:
        return f"{self.value:{spec}} ({self.low:{spec}} to {self.high:{spec}})"
