"""Ids that follow from what is measured, and from nothing else."""

import json
from dataclasses import MISSING, fields, is_dataclass

from pqtestbed.model.keys import keys_of
from pqtestbed.model.user_files import short_digest


def content_id(*values: object) -> str:
    """Labels and defaults are left out, so a new key changes no stored id."""
    text = json.dumps([_content(value) for value in values], sort_keys=True)
    return short_digest(text.encode())


def _content(value: object) -> object:
    if is_dataclass(value):
        holder: type = type(value)
        labels = {field for field, key in keys_of(holder).items() if key.is_label}
        return {
            field.name: _content(getattr(value, field.name))
            for field in fields(value)
            if field.compare
            and field.name not in labels
            and not (field.default is not MISSING and _same(getattr(value, field.name), field.default))
        }
    if isinstance(value, tuple):
        return [_content(item) for item in value]
    if isinstance(value, float) and value.is_integer():
        return int(value)
    return value


def _same(value: object, default: object) -> bool:
    return not _content(value) if is_dataclass(default) else value == default
