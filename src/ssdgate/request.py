"""What the user asked to have checked."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True, kw_only=True)
class Request:
    paths: tuple[Path, ...]
    images: Path | None = None
    reference: Path | None = None
    config: Path | None = None
    golden: Path | None = None
    max_latency_ms: float | None = None
    strict: bool = False
    # Relative paths start here, and reports name files from here.
    base: Path = Path()

    def locate(self, path: Path) -> Path:
        return (self.base / path).absolute()


def milliseconds(text: str) -> float:
    """Parse a budget. NaN and infinity would be budgets that nothing can exceed."""
    value = float(text)
    if not 0 < value < float("inf"):
        raise ValueError(text)
    return value
