"""The answer in words. Every figure in them is in the answer's table."""

import math
from collections.abc import Iterator, Sequence

from pqtestbed.analysis import wording
from pqtestbed.analysis.stats.answer import Answer, Finding, fails_more
from pqtestbed.analysis.stats.comparison import SMALL_MS, Pair
from pqtestbed.analysis.stats.explanation import Cause
from pqtestbed.analysis.stats.intervals import Estimate
from pqtestbed.analysis.stats.pages import MOMENTS, counts_of, other_moments
from pqtestbed.analysis.stats.results import Result
from pqtestbed.analysis.wording import at_percentile, listed, number, percent

_PARTS = {
    "round_trips_ms": "more time spent waiting for round trips",
    "transmission_ms": "the time that its bytes take on the link",
    "client_compute_ms": "computing on the client",
    "server_compute_ms": "computing on the server",
}
_TRAITS = {"group": "in {}", "RTT": "with an RTT of {}", "protocol": "on {}", "visit": "on a {} visit"}
_TRAITS["page"] = "with a page of {}"


def headline(answer: Answer) -> Iterator[str]:
    """Failures, and the cost at today's settings."""
    yield from (_failure(answer, each) for each in answer.shown_failures if answer.is_usual(each.pair.result))
    if not (change := answer.change):
        yield _time(answer)
        yield from _page(answer)
        return
    yield _cost(answer, change)
    yield from _page(answer)
    if change.difference.counts and (cause := _cause(change.cause)):
        yield cause
    if answer.is_of_users:
        yield from _users(answer, change.pair)
    resumes = answer.subject.cell.suite.resume
    if rivals := [each for each in answer.shown_rivals if each.pair.result.cell.suite.resume == resumes]:
        alike = [each.name for each in rivals if each.difference.verdict == "no difference shown"]
        costs = [f"{each.name} {_signed(each.difference.ms)}" for each in rivals if each.name not in alike]
        if alike:
            costs.append(f"no difference is shown for {listed(alike, 'or')}")
        yield f"Against the same baseline, {at_percentile(answer.q)}: {'; '.join(costs)}."


def remedies(answer: Answer) -> Iterator[str]:
    for each in answer.savings:
        found, mean = each.difference, each.pair.mean_difference
        gains = []
        if found.ms.high < 0:
            gains.append(f"{_amount(found.ms)} {at_percentile(each.q)}")
        if mean.high < 0:
            gains.append(f"{_amount(mean)} on average")
        but = f", but {_signed(mean)} on average" if mean.low > 0 else ""
        gain = "ends the failures" if each.ends_failures else f"saves {listed(gains)}{but}"
        yield f"{_remedy(each)} {gain}."
    for each in answer.backfires:
        slower = f"it is slower by {_amount(each.difference.ms)} {at_percentile(each.q)}"
        yield f"{_remedy(each)} backfires: {slower}. {_cause(each.cause) or 'Why is not known.'}"
    for is_small, verdict in ((True, "too little to matter"), (False, "nothing that is shown to matter")):
        if names := [each.name for each in answer.idle if each.difference.is_small == is_small]:
            yield f"Using {listed(names, 'or')} changes {verdict} {at_percentile(answer.q)}."
    change = answer.change
    if change and change.difference.counts and change.difference.ms.low > 0 and not answer.savings:
        advice = _advice(change.cause)
        yield f"Nothing that was measured is shown to win it back.{f' Try {advice}.' if advice else ''}"


def conditions(answer: Answer) -> Iterator[str]:
    """What the answer hangs on."""
    name, base = map(answer.options.name, (answer.subject, answer.today))
    for each in answer.protocols:
        cost = f"{_signed(each.difference.ms, base)} {at_percentile(each.q)}"
        yield f"When both use {each.where}, {name} {cost}."
    for each in answer.shown_partings:
        why = " More of its attempts stall." if each.cause.stalls else ""
        cost = f"{_signed(each.difference.ms)} {at_percentile(each.q)}"
        yield f"{each.subject} parts from {base} at {each.where}, where it {cost}.{why}"
    if together := [suite for suite, parting in answer.partings.items() if not parting]:
        who = "the other suites here" if any(answer.partings.values()) else "these suites"
        yield f"More loss is not shown to part {who if together[1:] else together[0]} from {base}."
    yield from _sizes(answer)
    told = [each.pair.sides for each in (*answer.protocols, *answer.pages, *answer.shown_partings)]
    if (worst := answer.worst) and worst.pair.sides not in told:
        cost = f"{_signed(worst.difference.ms)} {at_percentile(worst.q)}"
        yield f"{name} does worst with {worst.where}, where it {cost}."
    for slowest in answer.times[1:]:
        time = _duration(slowest.percentile(answer.q))
        yield f"It is slowest with {answer.options.where(slowest)}: {time} {at_percentile(answer.q)}."
    yield from (_failure(answer, f) for f in answer.shown_failures if not answer.is_usual(f.pair.result))
    if answer.failing and not answer.failures:
        yield "Some attempts fail, but no option is shown to fail more than the baseline."
    if unbounded := [q for q in answer.percentiles if _is_unbounded(answer, q)]:
        names = listed([f"the {wording.percentile_name(q)}" for q in unbounded], "or")
        yield f"There are too few samples to bound {names}."


def _failure(answer: Answer, found: Finding) -> str:
    ours, theirs = found.pair.sides
    other = answer.options.name(theirs)
    if other == found.subject:
        other = answer.options.where(theirs, ours)
    who = f"With {found.where}, {found.subject}" if found.where else f"{_opening(answer)}{found.subject}"
    against = f"{percent(theirs.failed_pct)} %" if theirs.failed else "none"
    luck = "" if fails_more(found.pair) else " That could be chance."
    remarks = [each for each in ours.entry.get("remarks", ()) if each not in theirs.entry.get("remarks", ())]
    opening = (
        f"{who} fails in {percent(ours.failed_pct)} % of attempts, against {against} with {other}.{luck}"
    )
    return " ".join([opening, *remarks])


def _time(answer: Answer) -> str:
    today, name = answer.today, answer.options.name(answer.today)
    known = [q for q in answer.percentiles if today.valid and not math.isnan(today.percentile(q).value)]
    times = [f"{_duration(today.percentile(q))} {at_percentile(q)}" for q in known]
    return f"{_opening(answer)}{name} {f'takes {listed(times)}' if times else 'has no valid figure'}."


def _opening(answer: Answer) -> str:
    words = ["for all users"] if answer.is_of_users else []
    if where := wording.settings(answer.today.columns, answer.options.place_axes):
        words.append(f"at today's settings ({where})")
    opening = " ".join(words)
    return f"{opening[0].upper()}{opening[1:]}, " if opening else ""


def _cost(answer: Answer, change: Finding) -> str:
    found, base = change.difference, answer.options.name(answer.today)
    who, at = f"{_opening(answer)}{change.subject}", at_percentile(change.q)
    if math.isnan(found.ms.value):
        return f"{who} can't be compared with {base}: {found.caveat}."
    if math.isinf(found.ms.value):
        late, other = (who, base) if found.ms.value > 0 else (f"{_opening(answer)}{base}", change.subject)
        return f"{late} is {wording.OVER_TIMEOUT} {at}, and {other} is not."
    if not (found.shown or found.caveat):
        bounds = f" ({wording.interval(found.ms, 'ms', signed=True)})" if found.ms.is_bounded else ""
        sentence = f"{who} is not shown to differ from {base} {at}{bounds}."
    else:
        share = f" ({percent(abs(found.pct.value))} %)" if found.ms.is_bounded else ""
        way = "longer" if found.ms.value > 0 else "less"
        sentence = f"{who} takes {_amount(found.ms)}{share} {way} than {base} {at}"
        sentence += ", which is too little to matter." if found.is_small else "."
    others = [(q, change.pair.difference(q)) for q in answer.percentiles if q != change.q]
    costs = [f"{_signed(each.ms)} {at_percentile(q)}" for q, each in others if each.matters]
    return f"{sentence} It {listed(costs)}." if costs else sentence


def _page(answer: Answer) -> Iterator[str]:
    """Which of its times the answer is of, what the other says, and its handshakes."""
    if not counts_of(page := answer.subject):
        return
    at = at_percentile(answer.q)
    words = [f"That is to {MOMENTS.get(page.time_column, 'a point of its first request')}."]
    for column in other_moments(page):
        if answer.change:
            cost = _signed(Pair(*answer.change.pair.sides, column).difference(answer.q).ms)
            words.append(f"To {MOMENTS[column]}, it {cost} {at}.")
        else:
            words.append(
                f"To {MOMENTS[column]}, it takes {_duration(page.percentile(answer.q, column))} {at}."
            )
    yield " ".join(words)
    yield critical_path(page, answer.today, answer.options.name(answer.today))


def critical_path(page: Result, baseline: Result, baseline_name: str) -> str:
    """With the baseline's counts, if they differ."""
    if not (page.cell.workload.har and (counts := counts_of(page))):
        return ""
    beside = ""
    if (theirs := counts_of(baseline)) and theirs[1:] != counts[1:]:
        beside = f" ({theirs.load_handshakes} and {theirs.paint_handshakes} with {baseline_name})"
    connections, paint, load = counts
    origins = wording.count(page.cell.workload.har.origins, "origin")
    return (
        f"Typically {wording.count(load, 'handshake lies', 'handshakes lie')} on the critical path to the "
        f"load event, and {paint} on that to the first paint{beside}. A load makes "
        f"{wording.count(connections, 'connection')} to {origins}."
    )


def _users(answer: Answer, pair: Pair) -> Iterator[str]:
    if not pair.slowed or math.isnan((slowed := pair.slowed.share).value):
        return
    mean, quicker = pair.mean_difference, pair.slowed.quicker_share
    average = f"On average it {_signed(mean)}"
    if max(-mean.low, mean.high) <= SMALL_MS:
        average = "On average it differs too little to matter"
    elif any(side.failed for side in pair.sides):
        average += ", if a failure counts with the whole timeout"
    if slowed.low <= quicker.value:
        yield f"{average}, and no more users are shown to lose a round trip than to gain one."
        return
    luck = f", and speeds up {percent(quicker.value)} % as much" if quicker.value else ""
    yield f"{average}. It slows {percent(slowed.value)} % of users by a round trip or more{luck}."
    if words := [_TRAITS[trait].format(value) for trait, value, _ in answer.most_slowed]:
        yield f"It most often slows users {', and users '.join(words)}."


def _sizes(answer: Answer) -> Iterator[str]:
    name, cell = answer.options.name(answer.subject), answer.subject.cell
    ends = [(each.where, each.difference.ms.value) for each in answer.pages]
    if ends := ends or [(each.where, each.ms) for each in answer.modelled_pages]:
        low, high = (f"{number(ms, signed=True)} ms at {where.removeprefix('page ')}" for where, ms in ends)
        basis = at_percentile(answer.q) if answer.pages else "by the flight model"
        verb = "hangs on" if ends[1][1] - ends[0][1] > max(1, abs(ends[1][1]) / 4) else "hardly changes with"
        yield f"The cost {verb} the page's size: {basis}, it runs from {low} to {high}."
    elif answer.change and cell.workload.kind == "fetch" and "size_bytes" not in cell.drawn:
        yield "This is for one size of page. Another could move the cost by a round trip."
    if step := answer.step:
        move = "take one more round trip" if step.where.endswith("more") else "save a round trip"
        yield f"By the flight model, {name} would {move} with {step.where} in the server's handshake."


def _remedy(found: Finding) -> str:
    what = f"{found.subject} ({found.how})" if found.how else found.subject
    return f"With {found.where}, using {what}" if found.where else f"Using {what}"


def _cause(cause: Cause) -> str:
    on = f" on {cause.link}" if cause.link else ""
    if cause.stalls:
        packets = ", as it has more packets to lose" if cause.has_more_packets else ""
        return f"The cause{on} is loss: more of the slower one's attempts stall{packets}."
    if not cause.parts:
        return f"No cause is given, since {cause.why_unknown}." if cause.why_unknown else ""
    words = dict(_PARTS)
    if cause.round_trips > 0:
        why = f", as a flight outgrows {cause.limit}" if cause.limit else ""
        if cause.sends_less and not cause.limit.endswith(("limit", "receive window")):
            why = ", as a smaller handshake opens the window less for the page"
        words["round_trips_ms"] = f"{wording.more_round_trips(cause.round_trips)}{why}"
    if len(cause.parts) > 1 and all("compute" in part for part in cause.parts):
        return f"The cause{on} is computing, at both ends."
    return f"The cause{on} is {', and '.join(words[part] for part in cause.parts)}."


def _advice(cause: Cause) -> str:
    if not cause.parts:
        return "fewer bytes" if cause.has_more_packets else ""
    if "compute" in cause.parts[0]:
        return "a quicker implementation"
    if cause.parts[0] == "transmission_ms" or "window" not in cause.limit:
        return "fewer bytes"
    return "a larger initrwnd" if "receive" in cause.limit else "a larger initcwnd"


def _signed(found: Estimate, base: str = "") -> str:
    """What follows a suite's name, such as "costs 3.10 ms"."""
    if math.isnan(found.value):
        return "has no figure"
    if found.low <= 0 <= found.high:
        return f"is not shown to differ from {base}" if base else "is not shown to differ"
    if math.isinf(found.value):
        return f"is {wording.OVER_TIMEOUT}" if found.value > 0 else "beats the timeout"
    if base:
        return f"takes {_amount(found)} {'longer' if found.value > 0 else 'less'} than {base}"
    return f"{'costs' if found.value > 0 else 'saves'} {_amount(found)}"


def _amount(found: Estimate) -> str:
    """Of a difference that is shown."""
    if math.isinf(found.value):
        return "a whole timeout"
    if math.isinf(found.high - found.low):
        return f"at least {number(min(abs(found.low), abs(found.high)))} ms"
    return f"{number(abs(found.value))} ms"


def _duration(found: Estimate) -> str:
    if math.isinf(found.value):
        return "longer than the timeout"
    return f"at least {number(found.low)} ms" if math.isinf(found.high) else f"{number(found.value)} ms"


def _is_unbounded(answer: Answer, q: float) -> bool:
    sides: Sequence[Estimate] = [each.percentile(q) for each in (answer.today, answer.subject)]
    return any(math.isfinite(each.value) and math.isinf(each.high) for each in sides)
