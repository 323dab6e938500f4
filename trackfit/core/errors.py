"""Errors that users can mend. The command prints them without a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches


class TrackfitError(ValueError):
    """Input that trackfit cannot use. The message says why, and what to do next."""


class TooFewPointsError(TrackfitError):
    """For one set of points this is a refusal. Among many events, it only leaves one of them empty."""


class DetectorError(TrackfitError):
    """No event can be reconstructed with this detector, so there is no point in trying the others."""


def suggest(name: str, choices: Iterable[str]) -> str:
    """A sentence that names the nearest valid choice, or else all of them."""
    choices = list(choices)
    nearest = get_close_matches(name, choices, n=1)
    return f'Did you mean "{nearest[0]}"?' if nearest else f"Choose from {', '.join(choices)}."


def missing_extra(what: str, package: str, extra: str) -> TrackfitError:
    return TrackfitError(f'{what} needs {package}. In trackfit\'s folder, run: pip install ".[{extra}]"')
