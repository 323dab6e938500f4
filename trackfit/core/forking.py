"""polars waits forever in a process that was forked after its threads began, as those of multiprocessing.Pool are."""

import os
import pickle
import subprocess
import sys
from collections.abc import Callable
from functools import wraps
from typing import ParamSpec, TypeVar

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_inherited_polars = False


def safe_after_fork(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """For a module's function that uses polars. In such a process it runs in a fresh one, at the cost of a start-up."""

    @wraps(function)
    def guarded(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        if not _inherited_polars:
            return function(*arguments, **keywords)
        command = [sys.executable, "-P", "-m", __name__]
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
        call = pickle.dumps((guarded, arguments, keywords))
        answer = subprocess.run(command, input=call, stdout=subprocess.PIPE, env=environment, check=True)
        result, error = pickle.loads(answer.stdout)
        if error is not None:
            raise error
        return result

    return guarded


def _note_fork() -> None:
    global _inherited_polars
    _inherited_polars = "polars" in sys.modules


def _answer_call() -> None:
    function, arguments, keywords = pickle.load(sys.stdin.buffer)
    try:
        pickle.dump((function(*arguments, **keywords), None), sys.stdout.buffer)
    except Exception as error:
        pickle.dump((None, error), sys.stdout.buffer)


if __name__ == "__main__":
    _answer_call()
elif hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_note_fork)
