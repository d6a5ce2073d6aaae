"""The templates that say how nginx and OpenSSL are set up."""

from pathlib import Path

import jinja2


def render(template: str, **values: object) -> str:
    """Fill in a template of this folder."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(nginx_text=_nginx_text, openssl_text=_openssl_text)
    return environment.get_template(template).render(values)


def _nginx_text(value: object) -> str:
    """Quote for a directive that takes no variables. nginx has no escape for `$` in the others."""
    return '"' + str(value).replace("\\", "\\\\").replace('"', '\\"') + '"'


def _openssl_text(value: object) -> str:
    """Quote for an OpenSSL configuration, where a line break can be written only outside quotes."""
    escaped = str(value).replace("\\", "\\\\").replace('"', '\\"')
    return '"' + escaped.replace("\n", '"\\n"').replace("\r", '"\\r"') + '"'
