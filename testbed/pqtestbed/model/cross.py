"""What cross traffic makes of a link, as far as a plan must know beforehand."""

from pqtestbed.model.impairments import Way
from pqtestbed.model.link import Link
from pqtestbed.model.quantities import NS_PER_MS, NS_PER_S

# What a sweep's transfers may carry for every two cores, so that timed connections don't wait for them.
CARRIED_BPS = 240_000_000
# Transfers can run unlike each other. An interval can only allow for that if there are several.
_FEWEST_LANES = 4
# A page's browser needs most of the cores itself.
PAGE_FACTOR = 3
MOST_BESIDE_PAGES_BPS = CARRIED_BPS // PAGE_FACTOR // _FEWEST_LANES

# Twice CoDel's target.
_CONTROLLED_DELAY_NS = 10 * NS_PER_MS
# RFC 9438: Cubic's window grows by this many packets, times the cube of the seconds.
_CUBIC_GROWTH, _CUBIC_CUT = 0.4, 0.3
_ROUND_TRIPS_TO_START = 10


def loaded_ways(link: Link) -> tuple[Way, ...]:
    ways: dict[str, tuple[Way, ...]] = {"download": ("down",), "upload": ("up",), "both": ("down", "up")}
    return ways.get(link.cross, ())


def carried_bps(link: Link) -> int:
    return sum(link.rate_bps(way) or 0 for way in loaded_ways(link))


def has_several_lanes(link: Link) -> bool:
    return 0 < carried_bps(link) * _FEWEST_LANES <= CARRIED_BPS


def fewest_lanes(link: Link) -> int:
    return _FEWEST_LANES if has_several_lanes(link) else 1


def full_rtt_ns(link: Link) -> int:
    """With the queues as full as the transfers ever make them."""
    return link.rtt_ns + sum(_queueing_ns(link, way) for way in loaded_ways(link))


def cycle_ns(link: Link) -> int:
    """From one of Cubic's cuts until its window is back."""
    return _growing_ns(link, _CUBIC_CUT)


def longest_start_ns(link: Link) -> int:
    """By then a transfer has met its first loss, or never will."""
    return _ROUND_TRIPS_TO_START * full_rtt_ns(link) + _growing_ns(link, 1)


def settling_ns(link: Link) -> int:
    """About how long it takes until the last of a link's lanes is steady."""
    return cycle_ns(link) + _growing_ns(link, 1)


def _growing_ns(link: Link, share: float) -> int:
    rate_bps = max((link.rate_bps(way) or 0 for way in loaded_ways(link)), default=0)
    packets = rate_bps * full_rtt_ns(link) / NS_PER_S / 8 / link.mtu
    cubic_ns = (share * packets / _CUBIC_GROWTH) ** (1 / 3) * NS_PER_S
    # On a short path it grows as Reno does, by a packet every second round trip.
    return round(min(cubic_ns, 2 * share * packets * full_rtt_ns(link)))


def _queueing_ns(link: Link, way: Way) -> int:
    if not (rate_bps := link.rate_bps(way)):
        return 0
    frame_ns = 8 * NS_PER_S * link.frame_bytes // rate_bps
    if link.aqm != "fifo":
        return _CONTROLLED_DELAY_NS + 2 * frame_ns
    return frame_ns * (link.queue_packets or (link.queue_limit_bytes(way) or 0) // link.frame_bytes)
