"""Long computations are kept apart, on each side."""

import itertools
from types import SimpleNamespace

from hypothesis import given
from hypothesis import strategies as st

from pqtestbed.model import NS_PER_MS, Cell, Link, Workload
from pqtestbed.sweep.scheduling.attempts import ReadyCell
from pqtestbed.sweep.scheduling.diary import Diary

MS = NS_PER_MS


def ready(rtt_ms, protocol="tls", **workload):
    cell = Cell(link=Link(rtt_ns=rtt_ms * MS), protocol=protocol, workload=Workload(**workload))
    return ReadyCell(cell, None, (), ())


@given(
    st.lists(st.tuples(st.integers(0, 300), st.sampled_from(["tls", "quic"])), min_size=2, max_size=20),
    st.tuples(*[st.integers(0, 40)] * 3),
)
def test_no_step_meets_a_long_one(links, steps_ms):
    cells, steps = [ready(*link) for link in links], [ms * MS for ms in steps_ms]
    diary, at_ns, client, server = Diary(dict.fromkeys(cells, steps)), 0, [], []
    for each, (rtt_ms, protocol) in zip(cells, links, strict=True):
        at_ns = diary.earliest_start_ns(each, at_ns)
        diary.book(each, at_ns)
        client.append((at_ns, at_ns))
        now_ns = at_ns + rtt_ms * MS * (protocol == "tls")
        for side, ns in zip((client, server, client), steps, strict=True):
            side.append((now_ns, now_ns + ns))
            now_ns += ns + rtt_ms * MS // 2
    for side in (client, server):
        for before, after in itertools.combinations(sorted(side), 2):
            assert before[1] <= after[0] or max(end - begin for begin, end in (before, after)) <= 2 * MS


def test_short_steps_put_no_start_off():
    diary = Diary({(cell := ready(50)): (MS, 2 * MS, MS)})
    diary.book(cell, 0)
    assert diary.earliest_start_ns(cell, 0) == 0


def test_an_answer_that_takes_another_round_trip_is_booked_for_then():
    far, near = ready(100), ready(0)
    diary = Diary(dict.fromkeys([far, near], (0, 0, 20 * MS)))
    for ns in (1320 * MS, 320 * MS):
        sample = SimpleNamespace(outcome="ok", started_ns=0, handshake_ns=ns, total_ns=ns)
        diary.note(SimpleNamespace(ready=far, sample=sample))
    diary.book(far, 0)
    assert [diary.earliest_start_ns(near, ms * MS) // MS for ms in (200, 300)] == [200, 327]


def test_the_request_for_a_page_finds_the_server_free():
    fetch, near = ready(100, kind="fetch", size_bytes=1), ready(0)
    diary = Diary(dict.fromkeys([fetch, near], (0, 20 * MS, 0)))
    diary.book(fetch, 0)
    assert diary.earliest_start_ns(near, 260 * MS) == 272 * MS
