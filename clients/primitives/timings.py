"""The JSON document that the timer prints. docs/guides/devices.md describes it."""

import os
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, Field, ValidationError

from pqtestbed import algorithms
from pqtestbed.errors import InputError
from pqtestbed.system.textfile import read_text

_FILE_BYTES = 16 * 1024 * 1024
_Microseconds = Annotated[float, Field(gt=0, allow_inf_nan=False)]


class Operation(BaseModel):
    count: int
    median_us: _Microseconds
    mean_us: _Microseconds
    deviation_us: Annotated[float, Field(ge=0, allow_inf_nan=False)]
    median_cycles: int | None


class TimedAlgorithm(BaseModel):
    name: str
    kind: Literal["kex", "sig"]
    public_key_bytes: int | None
    output_bytes: int
    operations: Annotated[dict[str, Operation], Field(min_length=1)]


class Timings(BaseModel):
    format: Literal[1]
    cpu: str
    machine: str
    openssl: str
    lwe_backend: str
    cycle_counter: Literal["perf", "tsc"] | None
    duration_s: float
    algorithms: list[TimedAlgorithm]

    def find(self, name: str) -> TimedAlgorithm | None:
        return next((timed for timed in self.algorithms if _same(timed.name, name)), None)

    def to_json(self) -> str:
        return self.model_dump_json(indent=2, ensure_ascii=True) + "\n"


def read_timings(path: os.PathLike[str]) -> Timings:
    try:
        return Timings.model_validate_json(read_text(Path(path), _FILE_BYTES))
    except ValidationError as error:
        first = error.errors()[0]
        cause = ": ".join(filter(None, [".".join(map(str, first["loc"])), first["msg"]]))
        raise InputError(f"{path}: not what `pqtestbed primitives --json` writes: {cause}") from error


def _same(one: str, other: str) -> bool:
    """On a device, the timer records a name as it was typed."""
    return (algorithms.find(one) or one.lower()) == (algorithms.find(other) or other.lower())
