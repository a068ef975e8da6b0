"""`NiaqueConfig`: the shape of a network."""

from typing import Any

from transformers import PreTrainedConfig

from lprm.locate import FORMAT_VERSION


class NiaqueConfig(PreTrainedConfig):
    """The keys under `model` in a recipe (see docs/recipes.md), and the sizes that the data sets.

    `n_members` networks of this shape make an ensemble. `n_tables`, `n_variables` and `n_categories` count what the
    processor beside the model knows.
    """

    model_type = "niaque"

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
        reader_width: int = 0,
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
        self.reader_width = reader_width
        self.n_members = n_members
        self.n_tables = n_tables
        self.n_variables = n_variables
        self.n_categories = n_categories
        self.format_version = format_version
        super().__init__(**kwargs)
