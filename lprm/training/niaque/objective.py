"""How a `NiaqueModel` is trained, in pretraining and in fine-tuning alike."""

from lprm.training.objective import Objective, ParameterGroup, groups_by_shape
from lprm.training.recipe import TrainSettings


class NiaqueObjective(Objective):
    """The head's own loss on a batch of rows."""

    def parameter_groups(self, settings: TrainSettings) -> list[ParameterGroup]:
        embeddings = [member.embedding.weight for member in self.model.members]
        trunk = [parameter for parameter in self.model.parameters() if all(parameter is not e for e in embeddings)]
        rate, decay = settings.embedding_rate, settings.embedding_decay
        own = ParameterGroup(embeddings, rate, decay, sparse=settings.sparse_embeddings)
        return [own, *groups_by_shape(trunk, settings)]

    def prepare(self, sparse_gradients: bool, partitioned: bool) -> None:
        for member in self.model.members:
            member.embedding.sparse = sparse_gradients
            member.encoder.chunked = not partitioned  # the number of chunks would differ between ranks

    def compile_obstacle(self) -> str | None:
        if self.model.config.encoder == "transformer":
            return "the Transformer's shapes change with each batch"
        return None
