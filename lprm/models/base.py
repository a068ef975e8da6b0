"""`LprmModel`: the base class of every kind of model."""

import inspect
import json
import pkgutil
from itertools import chain
from pathlib import Path
from typing import Any, ClassVar, NoReturn

import torch
from pydantic import TypeAdapter, ValidationError
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from transformers import PreTrainedModel
from transformers.utils import logging

from lprm import checksums, locate, storage
from lprm.errors import LprmError, listing
from lprm.migrations import reader
from lprm.models import adapters
from lprm.tables.processor import NiaqueProcessor


class LprmModel(PreTrainedModel):
    """A `transformers` model that is saved and loaded as an lprm model folder.

    A subclass sets `config_class`, and is listed under that config's `model_type` in
    `lprm.locate.MODEL_CLASSES`. The config's `__init__` annotates its keys, and discards the keyword
    `checksums.KEY`. The model's module ends by calling `lprm.auto.register`.
    """

    positive_config_keys: ClassVar[tuple[str, ...]] = ()  # the numbers in a stored config that must be above 0

    @property
    def n_stored_rows(self) -> int:
        """The training rows that the model holds. They are published only on request."""
        return 0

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
        model of another type. Only safetensors are loaded. The files must match their checksums, if the config has
        any, and the tensors must be exactly those that the config describes.

        Parameters
        ----------
        pretrained_model_name_or_path : str or Path
            A model folder, a Hub id such as "owner/name", or "default" for the model in the package.
        *args, **kwargs
            As for `transformers.PreTrainedModel.from_pretrained`, such as `revision` and `token`.

        Returns
        -------
        LprmModel
            In evaluation mode. It holds copies of the tensors, so the files may then be replaced.

        Raises
        ------
        LprmError
            If the model cannot be found, is damaged, or is of another kind.
        """
        hub_options = {key: kwargs.pop(key) for key in locate.HUB_OPTIONS if key in kwargs}
        folder = locate.locate(pretrained_model_name_or_path, **hub_options)
        stored = locate.read_json(folder / locate.CONFIG)
        model_type = stored["model_type"]
        if cls is LprmModel:
            return pkgutil.resolve_name(locate.MODEL_CLASSES[model_type]).from_pretrained(folder, *args, **kwargs)
        if model_type != cls.config_class.model_type:
            raise LprmError(
                f'{pretrained_model_name_or_path} holds another kind of model ("{model_type}"), '
                f"which {cls.__name__} cannot load."
            )
        settings = cls._checked_settings(stored, pretrained_model_name_or_path)
        checksums.verify(folder, locate.CONFIG, pretrained_model_name_or_path)
        try:
            safe_open(folder / locate.WEIGHTS, "pt")
        except SafetensorError as error:
            raise LprmError(
                f"{locate.WEIGHTS} of {pretrained_model_name_or_path} is cut short or damaged. Fetch or copy it again."
            ) from error
        checksums.verify(folder, locate.WEIGHTS, pretrained_model_name_or_path)

        wants_report = kwargs.pop("output_loading_info", False)
        kwargs |= {"use_safetensors": True, "output_loading_info": True, "ignore_mismatched_sizes": True}
        hook = logging.set_tqdm_hook(lambda factory, args, options: factory(*args, **options | {"disable": True}))
        try:  # without a progress bar: every `fit` loads a model, and it takes milliseconds
            model, report = super().from_pretrained(folder, *args, **kwargs)
        finally:
            logging.set_tqdm_hook(hook)
        wrong = [*report["missing_keys"], *(entry[0] for entry in report["mismatched_keys"])]
        as_stored = cls.config_class(**settings)
        if all(getattr(model.config, key, None) == getattr(as_stored, key, None) for key in settings):
            wrong += report["unexpected_keys"]  # otherwise the caller changed the config, to load part of the model
        if wrong:
            raise LprmError(
                f"The weights of {pretrained_model_name_or_path} do not fit its config: {listing(sorted(wrong), 3)}."
            )
        if not Path(pretrained_model_name_or_path).expanduser().is_dir():  # PEFT records this as an adapter's base
            model.name_or_path = model.config.name_or_path = str(pretrained_model_name_or_path)
        if reader.has_reader(model.config):
            reader.attach(model, folder / locate.WEIGHTS)
        for tensor in chain(model.parameters(), model.buffers()):
            # Copy out of the memory-mapped file: it may be replaced, and its alignment can change how products round.
            tensor.data = tensor.data.clone()
        return (model, report) if wants_report else model

    @classmethod
    def _checked_settings(cls, stored: dict[str, Any], source: object) -> dict[str, Any]:
        """The entries of a stored config that its class declares. A value of the wrong type or sign is refused."""

        def bad(key: str, reason: str) -> LprmError:
            return LprmError(f'Bad "{key}" in {locate.CONFIG} of {source} (got {stored[key]!r}): {reason}.')

        declared = inspect.signature(cls.config_class).parameters
        settings = {key: value for key, value in stored.items() if key in declared}
        for key, value in settings.items():
            if (annotation := declared[key].annotation) in (int, float, str, int | None, float | None):
                try:
                    TypeAdapter(annotation).validate_python(value, strict=True)
                except ValidationError as error:
                    raise bad(key, error.errors()[0]["msg"]) from error
            if isinstance(value, int) and value < 0 and key.startswith("n_"):
                raise bad(key, "A count must not be negative")
            if key in cls.positive_config_keys and not value > 0:
                raise bad(key, "It must be above 0")
        if stored.get("dtype") and not isinstance(getattr(torch, str(stored["dtype"]), None), torch.dtype):
            raise bad("dtype", 'It must name a type of torch, such as "float32"')
        return settings

    def save_pretrained(
        self, save_directory: str | Path, state_dict: dict[str, Any] | None = None, **kwargs: Any
    ) -> None:
        """Write the weights, and the config with checksums. Save the processor in the same folder afterwards.

        Parameters
        ----------
        save_directory : str or Path
            The folder, which is made if need be.
        state_dict : dict of str to Tensor, optional
            The tensors to write in place of the model's own.
        **kwargs
            With `is_main_process=False`, nothing is written. `push_to_hub=True` is refused. Other options of
            `transformers` are ignored.
        """
        if kwargs.get("push_to_hub"):
            self.push_to_hub()
        if getattr(self, "_hf_peft_config_loaded", False):  # after `add_adapter`, `transformers` saves only that
            return super().save_pretrained(save_directory, state_dict=state_dict, **kwargs)
        if adapters.are_in(self):
            raise LprmError(
                "This model has adapters, which a model folder cannot hold. Save them with the PeftModel's "
                "save_pretrained, or save the model that its merge_and_unload() returns."
            )
        if not kwargs.get("is_main_process", True):
            return
        # The inherited method would import DeepSpeed, and print.
        self.config.architectures, self.config.dtype = [type(self).__name__], self.dtype
        self.config.format_version = locate.FORMAT_VERSION
        weights = {name: tensor.cpu().contiguous() for name, tensor in (state_dict or self.state_dict()).items()}
        with storage.new_file(Path(save_directory) / locate.WEIGHTS) as temporary:
            temporary.write_bytes(save(weights, {"format": "pt"}))
        checksums.write_config(Path(save_directory), json.loads(self.config.to_json_string()))

    def push_to_hub(self, *args: Any, **kwargs: Any) -> NoReturn:
        """Always raise `LprmError`: a network is published with its processor, by the estimator or `lprm publish`."""
        raise LprmError(
            "A network is of no use without its processor. Save both in one folder, and publish that with "
            "`lprm publish`, or with NiaqueRegressor.from_pretrained(folder).push_to_hub(repo_id)."
        )
