"""`NiaqueConfig`: the shape of a network."""

from typing import Any

from transformers import PreTrainedConfig

from lprm import checksums
from lprm.locate import FORMAT_VERSION
from lprm.migrations import pickles


class NiaqueConfig(PreTrainedConfig):
    """The shape of a `NiaqueModel`: the keys under `model` in a recipe, and the sizes that the data sets.

    Parameters
    ----------
    width : int, default=64
        The size of the hidden layers.
    n_blocks : int, default=2
        The number of blocks in the encoder, and in the head.
    n_layers : int, default=2
        The number of layers in a block.
    encoder : {"prototype", "gated", "transformer"}, default="prototype"
        How a row's tokens become one vector.
    head : {"quantile", "bernstein", "mixture", "gaussian", "gaussian-constant"}, default="quantile"
        How that vector becomes a distribution.
    embedding : {"tuned", "paper"}, default="tuned"
        How a cell becomes a token. It must match the processor's.
    embedding_size : int, optional
        The size of a token. By default, `width`.
    n_knots : int, default=8
        The number of knots of a numeric variable's embedding, evenly spaced in rank.
    knot_scale : float, default=1.0
        A factor on the embeddings of knots and categories. Below 1 they learn more slowly.
    probit_levels : bool, default=True
        Whether the quantile head sees the probit of the level as well as the level.
    n_members : int, default=1
        The number of networks in the ensemble.
    n_tables, n_variables, n_categories : int, default=0
        How many of each the model's processor knows.
    format_version : int
        The version of the model folder's format. By default, the current one.
    bernstein_order : int, default=32
        The order of the Bernstein head's polynomial.
    n_components : int, default=5
        The number of Gaussians in the mixture head.
    query : {"prototype", "learned"}, default="prototype"
        What the Transformer's query starts as: the mean of the row's tokens, or one learned vector.
    n_attention_heads : int, default=4
        The number of the Transformer's attention heads.
    full_calibration : bool, default=False
        Whether the weights hold all 14 numbers of a calibration, and `absent_spread`. Calibrating a model sets it.
    decoder_levels : {7, 9, 13, 21, 41}, default=41
        How many levels the quantile head computes for a prediction. A monotone cubic curve gives the others.
        Fine-tuning sets the fewest that leave the answers nearly as they are.
    **kwargs
        Passed to `transformers.PreTrainedConfig`.
    """

    model_type = "niaque"
    keys_to_ignore_at_inference = ["grid", "grid_z"]  # `Trainer` gathers the other outputs. These vary in shape.

    def __init__(
        self,
        width: int = 64,
        n_blocks: int = 2,
        n_layers: int = 2,
        encoder: str = "prototype",
        head: str = "quantile",
        embedding: str = "tuned",
        embedding_size: int | None = None,
        n_knots: int = 8,
        knot_scale: float = 1.0,
        probit_levels: bool = True,
        n_members: int = 1,
        n_tables: int = 0,
        n_variables: int = 0,
        n_categories: int = 0,
        format_version: int = FORMAT_VERSION,
        *,
        bernstein_order: int = 32,
        n_components: int = 5,
        query: str = "prototype",
        n_attention_heads: int = 4,
        full_calibration: bool = False,
        decoder_levels: int = 41,
        **kwargs: Any,
    ) -> None:
        self.width = width
        self.n_blocks = n_blocks
        self.n_layers = n_layers
        self.encoder = encoder
        self.head = head
        self.embedding = embedding
        self.embedding_size = embedding_size or width
        self.n_knots = n_knots
        self.knot_scale = knot_scale
        self.probit_levels = probit_levels
        self.bernstein_order = bernstein_order
        self.n_components = n_components
        self.query = query
        self.n_attention_heads = n_attention_heads
        self.full_calibration = full_calibration
        self.decoder_levels = decoder_levels
        self.n_members = n_members
        self.n_tables = n_tables
        self.n_variables = n_variables
        self.n_categories = n_categories
        self.format_version = format_version
        kwargs.pop(checksums.KEY, None)  # they describe the files, and would be stale once the model changes
        super().__init__(**kwargs)

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(pickles.with_later_parameters(type(self), state))
