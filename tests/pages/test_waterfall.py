"""Which requests, and so which handshakes, lie on a page's critical paths."""

from pqtestbed.pages.shape import Resource
from pqtestbed.pages.waterfall import Bar, critical_handshakes, from_text, to_text, with_critical_paths

SHAPE = (
    Resource("document", 2, 0, via=(1,)),
    Resource("stylesheet", 3, 0, 0, "paint"),
    Resource("script", 4, 0, 0, "paint"),
    Resource("font", 5, 0, 1),
    Resource("image", 2, 0, 0),
    Resource("fetch", 6, 0, 2),
)
BARS = [
    Bar(0, 1, "redirect", 0, 20, 30, 30),
    Bar(0, 2, "document", 30, 50, 60, 60),
    Bar(1, 3, "stylesheet", 61, 81, 90, 90),
    Bar(2, 4, "script", 61, 81, 90, 150),
    # The page could not be laid out before the script had run.
    Bar(3, 5, "font", 151, 171, 180, 200),
    Bar(4, 2, "image", 61, None, 70, 190),
    Bar(5, 6, "fetch", 151, 171, 180, 201),
]


def test_a_path_leads_through_redirects_and_what_held_a_request_back_but_not_through_a_fetch():
    bars = from_text(to_text(with_critical_paths(BARS, SHAPE, paint_ms=160, load_ms=202)))
    assert [at for at, bar in enumerate(bars) if bar.is_critical_to_paint] == [0, 1, 3]
    assert [at for at, bar in enumerate(bars) if bar.is_critical_to_load] == [0, 1, 3, 4]
    assert critical_handshakes(bars) == (3, 4)


def test_a_request_on_an_open_connection_adds_no_handshake():
    bars = [*BARS[:5], BARS[5]._replace(ended_ms=300), BARS[6]]
    assert critical_handshakes(with_critical_paths(bars, SHAPE, paint_ms=160, load_ms=301)) == (3, 2)
