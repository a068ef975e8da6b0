"""How the library tells a user about a mistake."""

import difflib
import re
import warnings
from collections.abc import Iterable


class LprmError(ValueError):
    """A mistake that the user can correct: a bad parameter, unusable data, or a damaged or missing file.

    The message names the cause and, where there is one, the cure. The `lprm` command prints it without a traceback,
    and exits with status 2. It is a `ValueError`, as scikit-learn expects of bad input.

    Examples
    --------
    >>> from lprm import LprmError, NiaqueRegressor
    >>> try:
    ...     NiaqueRegressor(head="quantiles").fit([[0], [1]], [0, 1])
    ... except LprmError as error:
    ...     print(error)
    There is no head "quantiles". Did you mean "quantile"?
    """


class LprmWarning(UserWarning):
    """Something in the data or the run that deserves a look, though the work goes on.

    Examples are cells that did not parse, rows without a target, and a column that nearly equals the target.

    Examples
    --------
    Make every such warning an error:

    >>> import warnings
    >>> from lprm import LprmWarning
    >>> warnings.simplefilter("error", LprmWarning)
    """


def warn(message: str) -> None:
    warnings.warn(message, LprmWarning, stacklevel=3)


def counted(n: int, noun: str) -> str:
    return f"{n:,} {noun}{'' if n == 1 else 's'}"


def without_target(n_rows: int) -> str:
    return f"Left out {counted(n_rows, 'row')} with no target."


def listing(names: Iterable[object], most: int = 8) -> str:
    """Quote the first few names, and count the rest."""
    quoted = [f'"{name}"' for name in names]
    rest = f" and {len(quoted) - most:,} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + rest


def suggestion(name: object, choices: Iterable[object]) -> str:
    """A sentence that suggests the choice nearest to a misspelt name, or else lists the choices.

    A choice that holds the name comes first, above all if a word of it starts so: "area" means "Living area".
    """
    given, known = str(name).casefold(), {str(choice).casefold(): choice for choice in choices}
    starting = [key for key, choice in known.items() if len(given) > 1 and _words(name) in _words(choice)]
    holding = starting or [key for key in known if len(given) > 3 and given in key]
    if near := difflib.get_close_matches(given, holding or known, n=1, cutoff=0 if holding else 0.6):
        return f'Did you mean "{known[near[0]]}"?'
    return f"Choose from {listing(known.values(), 12)}." if known else "There are none."


def _words(name: object) -> str:
    """With a space before each word, whether the name is written as "living_area" or as "LivingArea"."""
    return " " + re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z])", " ", str(name)).casefold()


def check_format(what: str, found: object, supported: int) -> None:
    """Refuse stored files that a later release wrote."""
    if not isinstance(found, int):
        raise LprmError(f"{what} has no format version, so lprm did not write it.")
    if found > supported:
        raise LprmError(f"{what} has format version {found}, and this lprm reads up to {supported}. Upgrade lprm.")
