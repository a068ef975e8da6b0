"""The command line of a benchmark that stores its results, and that has tables to try ideas on."""

import argparse
from pathlib import Path

from tools import doc_tables, results


def parse(words: list[str] | None, module: str, description: str | None, example: str) -> argparse.Namespace:
    """The options, and `page`: the Markdown file that gets the tables. `example` is a value for --only."""
    parser = argparse.ArgumentParser(
        f"python -m {module}", description=description, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--only", default="", metavar="REGEX", help=f'what to measure, such as "{example}"')
    parser.add_argument("--report-only", action="store_true", help="write the tables, and measure nothing")
    parser.add_argument("--development", action="store_true", help="use the tables that ideas may be tried on")
    parser.add_argument("--results", type=Path, default=results.FOLDER, help="a new folder starts afresh")
    arguments = parser.parse_args(words)
    for_the_docs = arguments.results.resolve() == results.FOLDER
    if arguments.development and for_the_docs:
        parser.error("--development needs --results, so that its figures stay out of the docs")
    arguments.page = doc_tables.PAGE if for_the_docs else arguments.results / "tables.md"
    return arguments
