"""Large probabilistic regression models."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from lprm import auto
from lprm.errors import LprmError, LprmWarning
from lprm.migrations import pickles

if TYPE_CHECKING:
    from lprm.context_estimator import NiaqueContextRegressor
    from lprm.custom_training.collator import NiaqueCollator
    from lprm.custom_training.dataset import NiaqueDataset
    from lprm.custom_training.new_table import add_table
    from lprm.distributions.distribution import Distribution
    from lprm.estimator import NiaqueRegressor
    from lprm.evaluation.scorer import crps_scorer
    from lprm.models.configuration_niaque import NiaqueConfig
    from lprm.models.heads import BernsteinHead, ConstantGaussianHead, GaussianHead, MixtureHead, QuantileHead
    from lprm.models.modeling_niaque import NiaqueModel
    from lprm.tables.processor import NiaqueProcessor

__version__ = "0.5.0"
__all__ = [
    "BernsteinHead",
    "ConstantGaussianHead",
    "Distribution",
    "GaussianHead",
    "LprmError",
    "LprmWarning",
    "MixtureHead",
    "NiaqueCollator",
    "NiaqueConfig",
    "NiaqueContextRegressor",
    "NiaqueDataset",
    "NiaqueModel",
    "NiaqueProcessor",
    "NiaqueRegressor",
    "QuantileHead",
    "add_table",
    "crps_scorer",
]

# Imported on first use: torch and transformers take seconds, which `lprm --help` must not pay.
_HOMES = {
    "Distribution": "lprm.distributions.distribution",
    "NiaqueCollator": "lprm.custom_training.collator",
    "NiaqueConfig": "lprm.models.modeling_niaque",  # which registers the model for it, for AutoModel.from_config
    "NiaqueContextRegressor": "lprm.context_estimator",
    "NiaqueDataset": "lprm.custom_training.dataset",
    "NiaqueModel": "lprm.models.modeling_niaque",
    "NiaqueProcessor": "lprm.tables.processor",
    "NiaqueRegressor": "lprm.estimator",
    "add_table": "lprm.custom_training.new_table",
    "crps_scorer": "lprm.evaluation.scorer",
} | {name: "lprm.models.heads" for name in __all__ if name.endswith("Head")}

auto.register_placeholders()
pickles.register_moved_modules()


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'lprm' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
