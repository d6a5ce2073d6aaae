"""What a field of a link must declare, so that no rule takes a new one for harmless."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Any, Literal, get_args

from pqtestbed.model.keys import keys_of


@dataclass(frozen=True, kw_only=True)
class Impairment:
    """All of it holds only where the field is off its default. No trait has a default of its own."""

    # Whether a connection leaves something behind for the next on its lane: always, or while it is sent.
    memory: Literal["none", "while sending", "lasting"]
    # Whether it destroys packets, or only shapes how others do, or makes TCP think that it did.
    loss: Literal["none", "causes", "shapes", "feigns"]
    # Empty if an attempt's time then depends on the loss rate only through its own draws.
    why_not_pooled: str
    # Of the field's value. Empty if netem can do it.
    why_not_netem: Callable[[Any], str]

    @property
    def is_loss(self) -> bool:
        return self.loss in ("causes", "shapes")


def netem_can(_: object) -> str:
    return ""


@functools.cache
def impairments_of(link: type) -> dict[str, Impairment]:
    """By field."""
    found = {}
    for field in fields(link):
        declared = [note for note in get_args(field.type) if isinstance(note, Impairment)]
        if declared:
            found[field.name] = declared[0]
        elif not (field.name in keys_of(link) and keys_of(link)[field.name].is_label):
            raise TypeError(f"{link.__name__}.{field.name} must declare its traits as an Impairment")
    return found
