"""`lprm publish`."""

from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, echo

from lprm.cli import console, options
from lprm.errors import listing

if TYPE_CHECKING:
    from lprm.hub.folders import Bundle


def publish(
    model: options.Model,
    repo_id: Annotated[str, Argument(help="Where on the Hub, such as owner/name.")],
    private: Annotated[bool, Option("--private", help="Create the repository as private.")] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="List what would go and what it reveals. Send nothing.")] = False,
    trunk_only: Annotated[bool, Option("--trunk-only", help="Leave out everything about the tables.")] = False,
    include_rows: Annotated[bool, Option("--include-rows", help="Allow a model that holds training rows.")] = False,
    revision: Annotated[str | None, Option(help="The branch to commit to.")] = None,
    commit_message: Annotated[str | None, Option(help="The commit's summary.")] = None,
    token: options.Token = None,
) -> None:
    """Put a model and its card on the Hugging Face Hub, in one commit."""
    from lprm.hub import publishing
    from lprm.hub.folders import Bundle

    bundle = Bundle.load(model, token=token)
    bundle = bundle.trunk() if trunk_only else bundle
    if not dry_run:
        echo(publishing.publish(bundle, repo_id, private, token, revision, commit_message, include_rows))
        return
    with publishing.staged(bundle, repo_id) as files:
        sizes = [[file.name, f"{file.stat().st_size:,}"] for file in files]
    echo(console.printable(_revealed(bundle)))  # first, because it can be long
    visibility = "private" if private else "public, if it is new"
    echo(f"\nDry run: nothing is sent. One commit would go to {repo_id} ({visibility}):")
    echo(console.table(["file", "bytes"], sizes))


def _revealed(bundle: "Bundle") -> str:
    if not bundle.processor.tables:
        return (
            "The model reveals no table's name, column names, category labels or statistics. "
            "If the repository exists, its history still reveals whatever was published there before."
        )
    from lprm.hub.disclosure import what_is_kept

    tables, n_rows = list(bundle.processor.tables.values()), bundle.model.n_stored_rows
    lines = ["The model reveals these names, labels and words (--trunk-only leaves out everything about its tables):"]
    for table in tables:
        lines.append(
            f'  table "{table.name}", target "{table.target.name}", columns {listing(table.inputs, len(table.inputs))}'
        )
        for column in table.columns:
            for what, texts in (("labels", column.categories or column.levels), ("words", column.words)):
                if texts:
                    lines.append(f'    {what} of "{column.name}": {listing(texts, len(texts))}')
    lines += what_is_kept(tables, n_rows)
    if n_rows:
        lines.append(f"It reveals all its {n_rows:,} training rows, and so it is sent only with --include-rows.")
    return "\n".join(lines)
