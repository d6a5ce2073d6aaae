"""Client and server namespaces, joined by lanes that each have their own impairment."""

from pqtestbed.netns.checks.rate import Traffic
from pqtestbed.netns.lanes import MOST_LANES, DirectionCounters, Lane, LaneCounters
from pqtestbed.netns.namespaces.handles import NetNamespace
from pqtestbed.netns.network import Network
from pqtestbed.netns.shapers.choice import choose_backend

__all__ = [
    "MOST_LANES",
    "DirectionCounters",
    "Lane",
    "LaneCounters",
    "NetNamespace",
    "Network",
    "Traffic",
    "choose_backend",
]
