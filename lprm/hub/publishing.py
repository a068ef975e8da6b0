"""Putting a model on the Hugging Face Hub, in one commit."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from huggingface_hub import CommitOperation, CommitOperationAdd, CommitOperationDelete, HfApi, get_token
from huggingface_hub.utils import validate_repo_id

from lprm import locate
from lprm.errors import LprmError
from lprm.hub.folders import Bundle


@contextmanager
def staged(bundle: Bundle, repo_id: str) -> Iterator[list[Path]]:
    """The files to upload. They are written afresh, so nothing else from the user's folder can be among them."""
    with locate.hub_errors(repo_id, "publish"):
        validate_repo_id(repo_id)
    with tempfile.TemporaryDirectory() as scratch:
        bundle.save(folder := Path(scratch) / "model", name=repo_id)
        yield sorted(folder.iterdir())


def publish(
    bundle: Bundle,
    repo_id: str,
    private: bool = False,
    token: str | None = None,
    revision: str | None = None,
    commit_message: str | None = None,
) -> str:
    """Returns the commit's URL. The Hub shows none of the files until the commit, which comes last."""
    if not (token := token or get_token()):
        raise LprmError(f'Cannot publish "{repo_id}": there is no token. Run `hf auth login`, or set HF_TOKEN.')
    api = HfApi(token=token)
    with locate.hub_errors(repo_id, "publish"):
        repo_id = api.create_repo(repo_id, private=private or None, exist_ok=True).repo_id
        info = api.model_info(repo_id)
        if private and not info.private:
            raise LprmError(f'"{repo_id}" exists and is public, so nothing was sent. Make it private on the Hub first.')
        if revision:
            api.create_branch(repo_id, branch=revision, exist_ok=True)
            info = api.model_info(repo_id, revision=revision)
    with staged(bundle, repo_id) as files, locate.hub_errors(repo_id, "publish"):
        stale = {file.rfilename for file in info.siblings or ()} & set(locate.FILES) - {file.name for file in files}
        operations: list[CommitOperation] = [CommitOperationAdd(file.name, file) for file in files]
        operations += [CommitOperationDelete(name) for name in sorted(stale)]
        message = commit_message or "Upload an lprm model"
        return api.create_commit(repo_id, operations, commit_message=message, revision=revision).commit_url
