"""Putting a model on the Hugging Face Hub, in one commit."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

from huggingface_hub import CommitOperation, CommitOperationAdd, CommitOperationDelete, HfApi, get_token
from huggingface_hub.errors import HfHubHTTPError, LocalEntryNotFoundError, RemoteEntryNotFoundError
from huggingface_hub.utils import validate_repo_id

from lprm import locate
from lprm.errors import LprmError, warn
from lprm.hub.folders import Bundle

MOST_COMMITS = 50  # of a repository's history that are searched for tables, before a trunk is published there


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
    include_rows: bool = False,
) -> str:
    """Returns the commit's URL. The Hub shows none of the files until the commit, which comes last."""
    if bundle.model.n_stored_rows and not include_rows:
        raise LprmError(
            f"This model holds {bundle.model.n_stored_rows:,} training rows, so nothing was sent. To publish them, "
            "pass include_rows=True (--include-rows). The model of a NiaqueRegressor holds none."
        )
    if not (token := token or get_token()):
        raise LprmError(f'Cannot publish "{repo_id}": there is no token. Run `hf auth login`, or set HF_TOKEN.')
    api = HfApi(token=token)
    with locate.hub_errors(repo_id, "publish"):
        repo_id = api.create_repo(repo_id, private=private or None, exist_ok=True).repo_id
        info = api.model_info(repo_id)
        if private and not info.private:
            raise LprmError(f'"{repo_id}" exists and is public, so nothing was sent. Make it private on the Hub first.')
        if not bundle.processor.tables:
            _warn_of_history(api, repo_id, info.sha)
        if revision:
            api.create_branch(repo_id, branch=revision, exist_ok=True)
            info = api.model_info(repo_id, revision=revision)
    with staged(bundle, repo_id) as files, locate.hub_errors(repo_id, "publish"):
        stale = {file.rfilename for file in info.siblings or ()} & set(locate.FILES) - {file.name for file in files}
        operations: list[CommitOperation] = [CommitOperationAdd(file.name, file) for file in files]
        operations += [CommitOperationDelete(name) for name in sorted(stale)]
        message = commit_message or "Upload an lprm model"
        return api.create_commit(repo_id, operations, commit_message=message, revision=revision).commit_url


def _warn_of_history(api: HfApi, repo_id: str, head: str | None) -> None:
    """Publishing only a trunk hides nothing that the repository's earlier commits reveal."""
    consequence = (
        "its tables' names, labels and statistics stay in the history, for anyone who can read the repository. "
        "To keep them private, delete the repository, and publish the trunk to a new one."
    )
    commits = _commits(api, repo_id, head)
    try:
        for commit in islice(commits, MOST_COMMITS):
            if _describes_tables(api, repo_id, commit):
                warn(f'Commit {commit[:7]} of "{repo_id}" holds a whole model, so {consequence}')
                return
        checked_all = next(commits, None) is None
    except (HfHubHTTPError, LocalEntryNotFoundError):
        checked_all = False
    if not checked_all:
        warn(f'Not all commits of "{repo_id}" could be checked. If one holds a whole model, {consequence}')


def _commits(api: HfApi, repo_id: str, head: str | None) -> Iterator[str]:
    """Each commit of any branch or tag, once. `head` comes first: it is the likeliest, and needs no request."""
    seen = {head}
    yield from filter(None, [head])
    refs = api.list_repo_refs(repo_id)
    for ref in (*refs.branches, *refs.tags):
        for commit in api.list_repo_commits(repo_id, revision=ref.target_commit):
            if commit.commit_id not in seen:
                seen.add(commit.commit_id)
                yield commit.commit_id


def _describes_tables(api: HfApi, repo_id: str, commit: str) -> bool:
    with tempfile.TemporaryDirectory() as cache:
        try:
            path = api.hf_hub_download(repo_id, locate.PROCESSOR, revision=commit, cache_dir=cache)
            return bool(locate.read_json(Path(path)).get("tables"))
        except (RemoteEntryNotFoundError, LprmError):  # there is no such file, or it is not lprm's
            return False
