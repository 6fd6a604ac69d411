"""Errors that a user can fix. Each message is one line and states the fix."""

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class EdapsegError(Exception):
    """Shown by the command line and the node without a traceback."""


class InputError(EdapsegError, ValueError):
    """A frame, file or setting cannot be used."""


class BackendError(EdapsegError, RuntimeError):
    """An inference backend is missing, has failed or computes wrong results."""


def suggest(word: str, choices: Iterable[str]) -> str:
    """The sentence that follows "unknown <word>": the nearest choice, or all of them."""
    names = list(choices)
    if nearest := difflib.get_close_matches(word, names, n=1):
        return f"Did you mean '{nearest[0]}'?"
    return f"Choose from: {', '.join(names)}."


@contextmanager
def explained(failure: str, remedy: str) -> Iterator[None]:
    """Around a model library or Hugging Face's client, which raise many kinds of error."""
    try:
        yield
    except Exception as error:
        reason = str(error).partition("\n")[0]
        raise InputError(f"{failure} ({reason}). {remedy}") from error
