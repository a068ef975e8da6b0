"""`LprmModel`: the base class of every kind of model."""

import pkgutil
from pathlib import Path
from typing import Any, NoReturn

from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from transformers import PreTrainedModel
from transformers.utils import logging

from lprm import locate, storage
from lprm.errors import LprmError, listing
from lprm.tables.processor import NiaqueProcessor


class LprmModel(PreTrainedModel):
    """A `transformers` model that is saved and loaded as an lprm model folder.

    A subclass sets `config_class`, whose instances have a `format_version`, and is listed under that config's
    `model_type` in `lprm.locate.MODEL_CLASSES`.
    """

    def matches(self, processor: NiaqueProcessor) -> bool:
        """Whether the processor can belong to this model. Only a model with weights for each table can tell."""
        return True

    def trunk(self) -> "LprmModel":
        """The model without anything that it knows about particular tables. By default it knows nothing of them."""
        return self

    @classmethod
    def from_pretrained(cls, pretrained_model_name_or_path: str | Path, *args: Any, **kwargs: Any) -> Any:
        """Load a model from a folder, a Hub id or "default", with the options of `transformers`.

        Called on `LprmModel`, it picks the class from the config's `model_type`. Called on a subclass, it refuses a
        model of another type. Only safetensors are loaded, and every tensor must fit the config.
        """
        hub_options = {key: kwargs.pop(key) for key in locate.HUB_OPTIONS if key in kwargs}
        folder = locate.locate(pretrained_model_name_or_path, **hub_options)
        model_type = locate.read_json(folder / locate.CONFIG)["model_type"]
        if cls is LprmModel:
            return pkgutil.resolve_name(locate.MODEL_CLASSES[model_type]).from_pretrained(folder, *args, **kwargs)
        if model_type != cls.config_class.model_type:
            raise LprmError(
                f'{pretrained_model_name_or_path} holds another kind of model ("{model_type}"), '
                f"which {cls.__name__} cannot load."
            )
        try:
            safe_open(folder / locate.WEIGHTS, "pt")
        except SafetensorError as error:
            raise LprmError(
                f"{locate.WEIGHTS} of {pretrained_model_name_or_path} is cut short or damaged. Fetch or copy it again."
            ) from error
        wants_report = kwargs.pop("output_loading_info", False)
        kwargs |= {"use_safetensors": True, "output_loading_info": True, "ignore_mismatched_sizes": True}
        hook = logging.set_tqdm_hook(lambda factory, args, options: factory(*args, **options | {"disable": True}))
        try:  # without a progress bar: every `fit` loads a model, and it takes milliseconds
            model, report = super().from_pretrained(folder, *args, **kwargs)
        finally:
            logging.set_tqdm_hook(hook)
        if wrong := [*report["missing_keys"], *(entry[0] for entry in report["mismatched_keys"])]:
            raise LprmError(
                f"The weights of {pretrained_model_name_or_path} do not fit its config: {listing(sorted(wrong), 3)}."
            )
        for parameter in model.parameters():
            # Copy out of the memory-mapped file: it may be replaced, and its alignment can change how products round.
            parameter.data = parameter.data.clone()
        return (model, report) if wants_report else model

    def save_pretrained(
        self, save_directory: str | Path, state_dict: dict[str, Any] | None = None, **kwargs: Any
    ) -> None:
        """Write the config and one weights file. The inherited method would import DeepSpeed, and print."""
        if kwargs.get("push_to_hub"):
            self.push_to_hub()
        self.config.architectures, self.config.dtype = [type(self).__name__], self.dtype
        weights = {name: tensor.cpu().contiguous() for name, tensor in (state_dict or self.state_dict()).items()}
        with storage.new_file(Path(save_directory) / locate.WEIGHTS) as temporary:
            temporary.write_bytes(save(weights, {"format": "pt"}))
        storage.write_text(Path(save_directory) / locate.CONFIG, self.config.to_json_string())

    def push_to_hub(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise LprmError(
            "A network is of no use without its processor. Save both in one folder, and publish that with "
            "`lprm publish`, or with NiaqueRegressor.from_pretrained(folder).push_to_hub(repo_id)."
        )
