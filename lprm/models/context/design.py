"""From a row's features and the settings to its coordinates, on which the kernel works."""

from typing import NamedTuple

import torch

from lprm.models.context import settings as place
from lprm.models.context.features import ABSENT, N_PLAIN_TERMS, N_RAMPS, RANK, Features
from lprm.models.context.layers import constant
from lprm.models.context.settings import Settings
from lprm.models.matmul import matmul

_SETTING_OF_TERM = [5, 6, 7, 8, 9, 9, 9, 10, 10, 10, 10, 10]  # in a column's own kernel
_RAMP_HEIGHT = 12**0.5 / N_RAMPS  # at which the ramps add up to the standardised rank


class Design(NamedTuple):
    """Each tensor is (tables, rows, coordinates)."""

    places: tuple[torch.Tensor, ...]  # in each distance. A plain process has one, and a rich one three.
    additive: torch.Tensor  # their inner product is the sum of the columns' own kernels

    @classmethod
    def of(cls, features: Features, settings: Settings) -> "Design":
        """The columns share their variance, however many they are."""
        deviations = (settings.column_variances() / settings.columns.shape[1]).sqrt()
        of_terms = deviations.index_select(2, constant(_SETTING_OF_TERM, deviations, torch.long))
        own_kernels = [
            (features.terms * of_terms[:, None]).flatten(2),
            _of_labels(features, deviations[..., place.ADDITIVE_LABELS]),
            features.pooled * deviations[:, None, -1:, place.FIRST_ADDITIVE],
        ]
        terms = features.terms[..., :N_PLAIN_TERMS]
        if not settings.is_rich:
            return cls((_place(features, terms, deviations),), torch.cat(own_kernels, dim=2))

        columns, table, mixing = settings
        slopes, steps = ((columns[:, None, :, own] / 2).exp() for own in (place.SLOPES, place.STEPS))
        bends = _RAMP_HEIGHT * (features.ramps * (slopes - 1)).sum(dim=3, keepdim=True)
        terms = terms + torch.nn.functional.pad(bends, (RANK, N_PLAIN_TERMS - RANK - 1))
        weights = ((columns[..., place.WEIGHTS] + table[:, None, place.REACHES]) / 2).exp()
        smooth, rough, local = (deviations * own for own in weights.split(1, dim=2))

        def stairs(of_numbers: torch.Tensor, setting: int) -> torch.Tensor:
            heights = of_numbers.norm(dim=2) * (columns[..., setting] / 2).exp()
            return (features.ramps * steps * heights[:, None, :, None]).flatten(2)

        rough_stairs = stairs(rough[..., :ABSENT], place.ROUGH_STAIRS)
        places = (
            _place(features, terms, smooth, mixing),
            torch.cat([_place(features, terms, rough, mixing), rough_stairs], dim=2),
            _place(features, terms, local),
        )
        own_kernels.append(stairs(of_terms[..., :ABSENT], place.ADDITIVE_STAIRS))
        return cls(places, torch.cat(own_kernels, dim=2))

    def rows(self, chosen: slice | torch.Tensor) -> "Design":
        return Design(tuple(own[:, chosen] for own in self.places), self.additive[:, chosen])

    def map(self) -> torch.Tensor:
        """Coordinates in which the rows that matter most to a row's answer are near it."""
        return torch.cat(self.places[: place.LOCAL], dim=2)


def _place(
    features: Features, terms: torch.Tensor, deviations: torch.Tensor, mixing: torch.Tensor | None = None
) -> torch.Tensor:
    numbers = (terms * deviations[:, None, :, :N_PLAIN_TERMS]).mT  # (tables, rows, terms, columns)
    if mixing is not None:
        numbers = numbers + matmul(numbers.flatten(1, 2), mixing).view(numbers.shape)
    return torch.cat([numbers.flatten(2), _of_labels(features, deviations[..., place.DISTANCE_LABELS])], dim=2)


def _of_labels(features: Features, deviations: torch.Tensor) -> torch.Tensor:
    return features.labels * deviations.gather(1, features.label_columns)[:, None]
