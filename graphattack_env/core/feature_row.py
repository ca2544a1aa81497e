"""A new node's features as an edit shows them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

SHOWN = 6  # values in a `repr`


@dataclass(frozen=True, repr=False)
class FeatureRow(Sequence[float]):
    """A sequence with a number for each column. It holds and prints only those that are not 0."""

    width: int
    columns: tuple[int, ...]
    values: tuple[float, ...]

    @classmethod
    def of(cls, row: np.ndarray) -> "FeatureRow":
        columns = np.flatnonzero(row)
        return cls(len(row), tuple(columns.tolist()), tuple(row[columns].tolist()))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        values = np.array(self.values, dtype)
        row = np.zeros(self.width, values.dtype)
        row[list(self.columns)] = values
        return row

    def __len__(self) -> int:
        return self.width

    def __getitem__(self, index: Any) -> Any:
        return np.asarray(self)[index].tolist()

    def __iter__(self) -> Iterator[float]:
        return iter(np.asarray(self).tolist())

    def __str__(self) -> str:
        """As in the svmlight format, with the nine digits that a float32 needs."""
        cells = zip(self.columns, self.values, strict=True)
        return " ".join(f"{column}:{value:.9g}" for column, value in cells)

    def __repr__(self) -> str:
        cells = [f"{c}: {v:.3g}" for c, v in zip(self.columns, self.values, strict=True)]
        shown = ", ".join([*cells[:SHOWN], *["..."] * (len(cells) > SHOWN)])
        return f"<{self.width:,} features {{{shown}}}>"
