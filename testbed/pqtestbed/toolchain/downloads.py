"""What all downloads share: a limit on silence, and a few tries."""

import os
import sys
import time
from collections.abc import Callable
from typing import TypeVar

from pqtestbed.errors import HostError, InputError

_TRIES = 3
_PAUSE_S = 1
_Result = TypeVar("_Result")


def silence_limit_s() -> int:
    """How long a download may get nothing. A slow one that keeps going has no limit."""
    text = os.environ.get("PQTESTBED_DOWNLOAD_TIMEOUT") or "30"
    if not (text.isascii() and text.isdigit() and 0 < len(text) < 7 and int(text)):
        raise InputError(f"PQTESTBED_DOWNLOAD_TIMEOUT: {text!r} is not a whole number of seconds above 0")
    return int(text)


def with_retries(download: Callable[[], _Result], mirror_variable: str) -> _Result:
    """Each HostError is shown, and the last is raised with the remedy."""
    for number in range(1, _TRIES):
        try:
            return download()
        except HostError as error:
            print(f"{error}\ntrying again ({number + 1} of {_TRIES})", file=sys.stderr)
            time.sleep(_PAUSE_S * number)
    try:
        return download()
    except HostError as error:
        raise HostError(
            f"{error}\nThat was try {_TRIES} of {_TRIES}. Check the network, or name a mirror in "
            f"{mirror_variable}; see docs/reference/toolchain.md."
        ) from error
