"""Errors that are the user's to fix, shown without a traceback."""

import difflib
import importlib
from collections.abc import Iterable
from types import ModuleType


class MotiwError(ValueError):
    """Bad input. The message names the file or value, the cause and the remedy.

    Examples
    --------
    >>> import motiwlib as mw
    >>> try:
    ...     mw.read_layout("absent.csv")
    ... except mw.MotiwError as error:
    ...     "absent.csv" in str(error)
    True
    """


def listing(names: Iterable[object], most: int = 8) -> str:
    """Quote the first few names, for a message."""
    quoted = [repr(str(name)) for name in names]
    rest = f" and {len(quoted) - most:,} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + rest


def counted(count: float, noun: str) -> str:
    """A number with its noun, as in "1 movie" and "2,000 movies"."""
    return f"{count:,.0f} {noun}{'' if count == 1 else 's'}"


def suggestion(name: str, valid: Iterable[object]) -> str:
    """A sentence naming the valid choice nearest to a wrong one."""
    choices = {str(choice).casefold(): str(choice) for choice in valid}
    nearest = difflib.get_close_matches(name.casefold(), choices, n=1)
    guess = f"Did you mean {choices[nearest[0]]!r}? " if nearest else ""
    return f"{guess}The choices are {listing(choices.values(), most=20)}."


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say why that fails and which extra brings it."""
    try:
        return importlib.import_module(module)
    except Exception as error:  # Packages whose versions clash raise more than ImportError.
        absent = isinstance(error, ModuleNotFoundError) and error.name == module.partition(".")[0]
        cause = "" if absent else f", which is installed but fails to load ({type(error).__name__}: {error})"
        raise MotiwError(
            f'This needs the {module} package{cause}. In the MotIW folder, run: pip install ".[{extra}]"'
        ) from error
