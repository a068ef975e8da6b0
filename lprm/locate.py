"""From a model's name (a folder, a Hub id or "default") to a folder on this machine."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from lprm import storage
from lprm.errors import LprmError, check_format, listing, suggestion

FORMAT_VERSION = 3  # of a model folder, as it is written
CONFIG, WEIGHTS, PROCESSOR, RECORD = "config.json", "model.safetensors", "processor.json", "training.json"
CARD, PLOT = "README.md", "calibration.png"
FILES = (CONFIG, WEIGHTS, PROCESSOR, RECORD, CARD, PLOT)
DEFAULT_MODEL = Path(__file__).parent / "pretrained" / "niaque-context"
IN_PACKAGE: dict[str | Path, Path] = {"default": DEFAULT_MODEL, "default-context": DEFAULT_MODEL}
# The class of each `model_type` that a config may name. They are strings, so that checking a folder needs no torch.
MODEL_CLASSES = {
    "niaque": "lprm.models.modeling_niaque:NiaqueModel",
    "niaque-context": "lprm.models.context.modeling:NiaqueContextModel",
}
MAX_REASON_LENGTH = 500  # characters of a server's answer that are passed on
HUB_OPTIONS = ("revision", "token", "cache_dir", "local_files_only", "force_download")


def locate(source: str | Path, **hub_options: Any) -> Path:
    """The folder of a model, downloaded to the Hub's cache if need be. A local folder wins over a Hub id."""
    if source in IN_PACKAGE:
        return IN_PACKAGE[source]
    folder = Path(source).expanduser()
    if not folder.is_dir():
        if old := storage.set_aside(folder):
            raise LprmError(f"A save to {source} was interrupted. The earlier model is whole in {old}: rename it back.")
        if not (isinstance(source, str) and re.fullmatch(r"\w[\w.-]*/[\w.-]+", source)):
            raise LprmError(f'No model at "{source}". Give a model folder, a Hub id such as owner/name, or "default".')
        try:
            return _download(source, {key: value for key, value in hub_options.items() if value is not None})
        except LprmError as error:
            if not (models := [config.parent.name for config in folder.parent.glob(f"*/{CONFIG}")]):
                raise
            hint = suggestion(folder.name, sorted(models))
            raise LprmError(f'The folder "{folder.parent}" has no model "{folder.name}". {hint} {error}') from None
    if not (folder / CONFIG).exists() and (folder / "model" / CONFIG).exists():
        raise LprmError(f"{source} is a run folder. Its model is in {folder / 'model'}.")
    _check_config(folder / CONFIG, source)
    return _complete(folder, source)


def read_json(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
    except ValueError as error:
        raise LprmError(f"{path} is damaged: {error}.") from error
    if not isinstance(content, dict):
        raise LprmError(f"{path} is damaged: it should hold a JSON object.")
    return content


@contextmanager
def hub_errors(repo_id: str, action: str) -> Iterator[None]:
    """Say why the Hub refused. The server's reason is passed on, but not the client's text, which may hold a token."""
    from huggingface_hub import constants, errors

    try:
        yield
    except Exception as error:
        # The client reports a refusal or a lost connection as a miss in its cache: the reason is further down.
        causes: list[BaseException] = [error]
        while cause := causes[-1].__cause__:
            causes.append(cause)
        kinds = {kind.__name__ for cause in causes for kind in type(cause).__mro__}
        refusals = [cause for cause in causes if isinstance(cause, errors.HfHubHTTPError)]
        statuses = [refusal.response.status_code for refusal in refusals]
        said = next(filter(None, map(_server_reason, refusals)), "")
        quoted = f" (it says: {said})" if said else ""
        if "HFValidationError" in kinds:
            reason = "that is not a Hub id. It should look like owner/name"
        elif "RevisionNotFoundError" in kinds:
            reason = "it has no such revision"
        elif "RemoteEntryNotFoundError" in kinds:
            reason = f"it has no {CONFIG}, so it holds no lprm model"
        elif 403 in statuses and re.search("quota|storage|limit", said, re.IGNORECASE):
            reason = f"the Hub refused{quoted}"
        elif 403 in statuses or "GatedRepoError" in kinds:
            reason = f"your token has no permission for it on the Hub{quoted}. Use one with access to that repository"
        elif 401 in statuses and action == "publish":
            reason = "the Hub rejected your token. Run `hf auth login`, or set HF_TOKEN to a valid one"
        elif "RepositoryNotFoundError" in kinds or 401 in statuses or 404 in statuses:
            reason = "no such folder here, and no such repository on the Hub. A private one needs a token (HF_TOKEN)"
        elif statuses:
            is_temporary = statuses[0] >= 500 or statuses[0] in (408, 429)
            reason = f"the Hub answered with HTTP status {statuses[0]}{quoted}" + ". Try again later" * is_temporary
        elif kinds & {"TransportError", "ConnectionError", "TimeoutError"} and not constants.HF_HUB_OFFLINE:
            reason = "no such folder here, and " * (action == "load") + "the Hub cannot be reached. Check the network"
        elif kinds & {"OfflineModeIsEnabled", "LocalEntryNotFoundError"}:
            reason = "offline mode is on" + (", and it is neither a folder nor in the cache" * (action == "load"))
        else:
            raise
        raise LprmError(f'Cannot {action} "{repo_id}": {reason}.') from None


def _server_reason(refusal: Any) -> str:
    """The text of the server's answer, on one line, without any token or the signature of any URL."""
    text = " ".join((refusal.server_message or "").split())
    if token := refusal.response.request.headers.get("Authorization", "").removeprefix("Bearer "):
        text = text.replace(token, "[token]")
    text = re.sub(r"\bhf_\w{20,}", "[token]", text)
    return re.sub(r"(https?://[^\s?]*)\?\S*", r"\1", text)[:MAX_REASON_LENGTH]


def _download(repo_id: str, options: dict[str, Any]) -> Path:
    from huggingface_hub import hf_hub_download, snapshot_download

    with hub_errors(repo_id, "load"):
        # The config comes first, so that the weights of some other kind of model are never fetched.
        config = Path(hf_hub_download(repo_id, CONFIG, **options))
    _check_config(config, repo_id)
    with hub_errors(repo_id, "load"):
        commit = config.parent.name  # every file from one commit, even if the branch moves meanwhile
        folder = snapshot_download(repo_id, allow_patterns=list(FILES), **{**options, "revision": commit})
    return _complete(Path(folder), repo_id)


def _check_config(path: Path, source: str | Path) -> None:
    if not path.is_file():
        raise LprmError(f"{source} is not a model folder: it has no {CONFIG}.")
    config = read_json(path)
    if str(kind := config.get("model_type")) not in MODEL_CLASSES:
        raise LprmError(f'{source} holds another kind of model ("{kind}"). This lprm loads {listing(MODEL_CLASSES)}.')
    check_format(f"The model {source}", config.get("format_version"), FORMAT_VERSION)


def _complete(folder: Path, source: str | Path) -> Path:
    if not (folder / WEIGHTS).is_file():
        raise LprmError(f"{source} has no {WEIGHTS}. lprm loads weights from no other kind of file.")
    return folder
