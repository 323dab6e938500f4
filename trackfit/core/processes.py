"""Calls in a fresh Python process. Unlike multiprocessing, this neither forks nor runs the user's script again."""

import os
import pickle
import subprocess
import sys
from collections.abc import Callable, Mapping
from functools import partial, wraps
from typing import ParamSpec, TypeVar

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_inherited_polars = False


def call_in_fresh_process(call: Callable[[], Result], environment: Mapping[str, str] | None = None) -> Result:
    """The call and its result are pickled. Its errors are raised here, and what it prints is dropped."""
    command = [sys.executable, "-P", "-m", __name__]
    variables = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path), **(environment or {})}
    answer = subprocess.run(command, input=pickle.dumps(call), capture_output=True, env=variables)
    if answer.returncode:
        last_words = answer.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise ChildProcessError(f"A process of trackfit's ended with status {answer.returncode}. {last_words}")
    result, error = pickle.loads(answer.stdout)
    if error is not None:
        raise error
    return result


def can_use_polars() -> bool:
    """polars waits forever in a process that was forked after its threads began, as those of multiprocessing are."""
    return not _inherited_polars


def safe_after_fork(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """For a module's function that needs polars. Where that would hang, it runs in a fresh process."""

    @wraps(function)
    def guarded(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        if can_use_polars():
            return function(*arguments, **keywords)
        return call_in_fresh_process(partial(guarded, *arguments, **keywords))

    return guarded


def _note_fork() -> None:
    global _inherited_polars
    _inherited_polars = "polars" in sys.modules


def _answer_call() -> None:
    call, pipe, sys.stdout = pickle.load(sys.stdin.buffer), sys.stdout.buffer, sys.stderr
    try:
        pickle.dump((call(), None), pipe)
    except Exception as error:
        pickle.dump((None, error), pipe)
    pipe.flush()
    os._exit(0)  # freeing all that a compilation has made would take seconds


if __name__ == "__main__":
    _answer_call()
elif hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_note_fork)
