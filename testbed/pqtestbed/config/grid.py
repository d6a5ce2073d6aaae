"""From sections to cells."""

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from pqtestbed.config.axes import Found, Written, read_axis, read_list, read_section, too_many_cells
from pqtestbed.config.schemes import Schemes
from pqtestbed.config.sections import make_values
from pqtestbed.errors import InputError
from pqtestbed.model import Cell, Suite, content_id, limits, rules
from pqtestbed.model.experiment import AXES, SECTIONS
from pqtestbed.model.keys import field_names, keys_of
from pqtestbed.model.spelling import fold, shown
from pqtestbed.model.transports import TRANSPORTS
from pqtestbed.model.values import Context

if TYPE_CHECKING:
    from pqtestbed.users.strata import Typical

# Each distinct value of a section, with the entry that first made it.
Values = dict[Any, Written]


class Grid:
    """Cells come in the order in which the keys are declared, and within a key in the order written."""

    def __init__(self, found: Found, context: Context) -> None:
        self._found, room = found, limits.CELLS
        schemes = Schemes(found["schemes"][1] if "schemes" in found else None, context)
        takes_any_kex = _has_commands(found, "client") and _has_commands(found, "server")
        context = replace(context, takes_any_kex=takes_any_kex, find_modelled=schemes.find)
        entries: dict[str, list[Written]] = {}
        axes: dict[str, list[Any]] = {}
        strata = _strata(found, context)
        room //= len(strata) or 1
        for name, (_, node) in found.items():
            if name in SECTIONS:
                entries[name] = read_section(name, SECTIONS[name], node, context, room)
                room //= sum(entry.size for entry in entries[name])
            elif name in AXES:
                axes[name] = read_axis(name, AXES[name], node, context, room)
                room //= len(axes[name])
        self.members = {each.stratum.key: each.members for each in strata}
        _make_way(strata, found, entries)
        _imply_browser(entries, found)
        make = _for_resuming_users if any(each.resume for each in strata) else make_values
        self._values = values = {name: _distinct(name, entries[name], make) for name in entries}
        if "tls" in values:
            others = math.prod(len(each) for name, each in (values | axes).items() if name != "tls")
            values["tls"] = dict(_with_schemes(values["tls"], schemes, limits.CELLS // others))
        _check_names(values.get("tls", {}))
        _check_weights(values.get("link", {}))
        protocols = [each.protocol for each in strata if each.protocol]
        _check_sections(protocols or axes.get("protocol", [Cell.protocol]), found)
        axes |= {name: list(distinct) for name, distinct in values.items()}
        fields = [field_names(Cell)[name] for name in axes]
        points = (dict(zip(fields, point, strict=True)) for point in itertools.product(*axes.values()))
        cells: dict[str, Cell] = {}
        for cell in (cell for point in points for cell in _cells_at(point, strata)):
            first = cells.setdefault(cell.id, cell)
            if first.suite.name != cell.suite.name:
                raise values["tls"][cell.suite].error(
                    "hello", f"with this client, it is the same as {shown(first.suite.label)}; remove one"
                )
        self.cells = tuple(cells.values())

    def error(self, cell: Cell, reason: str) -> InputError:
        """At the key that keeps the cell from being measured."""
        rule = rules.broken_rule(cell)
        names = {field: name for name, field in field_names(Cell).items()} | {"users": "users"}
        for field, key in rule.feature.places if rule else ():
            entry = self._values.get(names[field], {}).get(getattr(cell, field))
            if entry and key in entry.written:
                return entry.error(key, reason)
            if key in (*AXES, "users") and key in self._found:
                return self._found[key][0].error(f"{key}: {reason}")
        name = "metric" if "metric" in self._found and not rule else [*self._found][-1]
        return self._found[name][0].error(f"{name}: {reason}")


def _strata(found: Found, context: Context) -> list["Typical"]:
    if "users" not in found:
        return []
    # It needs NumPy, which would slow every command's start.
    from pqtestbed.config.users import read_populations

    for name in ("link", "target"):
        if name in found:
            raise found[name][0].error(f"{name}: users takes its place; remove it, or give users a link")
    return read_populations(found["users"][1], context)


def _make_way(strata: list["Typical"], found: Found, entries: dict[str, list[Written]]) -> None:
    """For what the users bring along themselves."""
    clash = "users gives this too, by a key or a column of its file; remove one of the two"
    if "protocol" in found and any(each.protocol for each in strata):
        raise found["protocol"][0].error(f"protocol: {clash}")
    for entry in entries.get("tls", ()):
        if "resume" in entry.axes and any(each.resume is not None for each in strata):
            raise entry.error("resume", clash)
    if any(each.size_bytes is not None for each in strata):
        for entry in entries.setdefault("workload", [Written(found["users"][1], {}, {})]):
            if "size" in entry.axes:
                raise entry.error("size", clash)
            if "fetch" not in entry.axes.setdefault("kind", ["fetch"]):
                raise entry.error(
                    "kind", "users has page sizes, which only a fetch uses; remove one of the two"
                )


def _for_resuming_users(section: str, entry: Written) -> list[Any]:
    """0-RTT then needs no `resume` of the suite's own."""
    if section != "tls":
        return make_values(section, entry)
    axes = dict(entry.axes)
    early = axes.pop("early_data", [False])
    return [
        replace(suite, early_data=each)
        for suite in make_values(section, replace(entry, axes=axes))
        for each in early
    ]


def _imply_browser(entries: dict[str, list[Written]], found: Found) -> None:
    """It holds for the whole experiment, since suites can be compared only with one client."""
    hellos = [entry.axes.get("hello", []) for entry in entries.get("tls", ())]
    speaks_of_browsers = any("browser" in each for each in hellos)
    has_users = "users" in found or any("weight" in entry.axes for entry in entries.get("link", ()))
    has_page = any("har" in entry.axes for entry in entries.get("workload", ()))
    if not (speaks_of_browsers or has_users or has_page):
        return
    unsaid = [
        Written(
            next(found[name][1] for name in ("tls", "link", "users", "workload") if name in found), {}, {}
        )
    ]
    clients = [e for e in entries.setdefault("client", unsaid) if not e.axes.keys() & {"profile", "command"}]
    for entry in clients:
        entry.axes["profile"] = ["chromium" if has_page else "browser"]
    # Where only some suites ask for a browser's hello, it is meant to set them apart.
    for entry in entries["tls"] if clients and speaks_of_browsers and not has_page else ():
        entry.axes.setdefault("hello", ["minimal"])


def _cells_at(point: dict[str, Any], strata: list["Typical"]) -> Iterator[Cell]:
    if not strata:
        yield _cell_at(point, [point.get("protocol", Cell.protocol)])
    for each in strata:
        protocol = each.protocol or point.get("protocol", Cell.protocol)
        cell = _cell_at(point, list(TRANSPORTS) if "protocol" in each.stratum.drawn else [protocol])
        if each.resume is not None:
            cell = replace(cell, suite=replace(cell.suite, resume=each.resume))
        if each.size_bytes is not None and cell.workload.kind == "fetch":
            cell = replace(cell, workload=replace(cell.workload, size_bytes=each.size_bytes))
        yield replace(cell, protocol=protocol, link=each.link, users=each.stratum)


def _cell_at(point: dict[str, Any], protocols: list[str]) -> Cell:
    """Without the settings of other protocols."""
    others = [each.section for name, each in TRANSPORTS.items() if name not in protocols]
    if "server" in point and not any(TRANSPORTS[name].has_builds for name in protocols):
        point = point | {"server": replace(point["server"], build=Cell.server.build)}
    return Cell(**{field: value for field, value in point.items() if field not in others})


def _check_sections(protocols: list[str], found: Found) -> None:
    for protocol, (_, section, *_) in TRANSPORTS.items():
        if section and section in found and protocol not in protocols:
            raise found[section][0].error(
                f"{section}: has no effect without `protocol: {protocol}`; add that, or remove {section}"
            )
    for name in ("link", "tcp"):
        if name in found and "target" in found:
            raise found[name][0].error(
                f"{name}: has no effect on a real network; remove it, or remove target"
            )


def _has_commands(found: Found, end: str) -> bool:
    entries = read_list(end, found[end][1]) if end in found else ()
    return bool(entries) and all(
        any(fold(key.text or "") == "command" for key in entry.keys or ()) for entry in entries
    )


def _distinct(name: str, entries: list[Written], make: Callable[[str, Written], list[Any]]) -> Values:
    labels = {field: key.name for field, key in keys_of(SECTIONS[name].holder).items() if key.is_label}
    by_content: dict[str, tuple[Any, Written]] = {}
    for entry in entries:
        for value in make(name, entry):
            earlier, _ = by_content.setdefault(content := content_id(value), (value, entry))
            for field, key in labels.items() if earlier is not value else ():
                own, other = getattr(value, field), getattr(earlier, field)
                if isinstance(own, str) and other not in (None, own):
                    raise entry.error(
                        key,
                        f"{shown(own)} and {shown(other)} measure the same thing here; change or remove one",
                    )
                if key == "weight" and (own, other) != (None, None):
                    raise entry.error(key, "this link comes up twice; write it once, with its whole share")
                # Of two counts, the larger holds the smaller.
                if own and (other is None or own >= other):
                    by_content[content] = value, entry
    return dict(by_content.values())


def _with_schemes(suites: Values, schemes: Schemes, room: int) -> Iterator[tuple[Suite, Written]]:
    variants = ((variant, entry) for suite, entry in suites.items() for variant in schemes.variants_of(suite))
    for count, (variant, entry) in enumerate(variants, 1):
        if count > room:
            raise too_many_cells("tls", entry.node)
        yield variant, entry


def _check_weights(links: Values) -> None:
    weighted = {link: entry for link, entry in links.items() if link.weight_pct is not None}
    if not weighted:
        return
    for link, entry in links.items():
        if link not in weighted:
            raise entry.error("weight", "this link has none, and others do; give each its share of the users")
    if (total_pct := round(sum(link.weight_pct for link in links), 6)) != 100:
        problem = f"the weights add up to {total_pct:.9g}%, not 100%"
        if any(entry.size > 1 for entry in links.values()):
            problem += "; a list within an entry makes several links, each with that weight"
        raise [*links.values()][-1].error("weight", problem)


def _check_names(suites: Values) -> None:
    """A name stands in for kex and sig in tables and plots, so it must tell them apart."""
    meanings: dict[str, tuple[str, str]] = {}
    for suite, entry in suites.items():
        if (first := meanings.setdefault(suite.label, (suite.kex, suite.sig))) != (suite.kex, suite.sig):
            raise entry.error(
                "name",
                f"{shown(suite.label)} would stand for both {'+'.join(first)} and {suite.kex}+{suite.sig}; "
                "give each its own entry and name, or none",
            )
