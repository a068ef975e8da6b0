"""Weighing what the cells of a column say about their format."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Generic, TypeVar

T = TypeVar("T", bound=Hashable)


@dataclass
class Evidence(Generic[T]):
    """A count of cells, for choosing between two formats: two decimal marks, or two orders of day and month.

    A cell *proves* a format if it is valid in that one alone, as "2,5" and "25/03/2024" are. It is *ambiguous* if it
    has another value in each, as "1,234" and "01/02/2024" have. Cells such as "12" say nothing, and are not counted.
    """

    proofs: Counter[T] = field(default_factory=Counter)
    n_ambiguous: int = 0
    examples: dict[T | None, str] = field(
        default_factory=dict
    )  # the first proof of each. Under None, an ambiguous cell.

    @classmethod
    def of(cls, cells: Iterable[tuple[str, Sequence[T], int]]) -> "Evidence[T]":
        """From each distinct text, the formats in which it is valid (none if it says nothing), and its count."""
        evidence = cls()
        for text, formats, count in cells:
            if formats and count:
                if len(formats) == 1:
                    evidence.proofs[formats[0]] += int(count)
                else:
                    evidence.n_ambiguous += int(count)
                evidence.examples.setdefault(formats[0] if len(formats) == 1 else None, text)
        return evidence

    def winner(self, min_proofs: int = 1, min_share: float = 0.0) -> T | None:
        """The format with the most proofs, if they are enough, and a large enough share of all counted cells."""
        (best, n_best), (_, n_other), *_ = [*self.proofs.most_common(), (None, 0), (None, 0)]
        enough = max(n_other + 1, min_proofs, min_share * (n_best + n_other + self.n_ambiguous))
        return best if n_best >= enough else None


def pooled(columns: Iterable[Evidence[T]]) -> Evidence[T]:
    """The proofs of several columns together."""
    return Evidence(sum((column.proofs for column in columns), Counter()))
