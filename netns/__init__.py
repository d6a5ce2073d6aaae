"""Client and server namespaces, joined by lanes that each have their own impairment."""

from pqtestbed.netns.backend import choose_backend
from pqtestbed.netns.lanes import MOST_LANES, DirectionCounters, Lane, LaneCounters
from pqtestbed.netns.namespaces import Namespace
from pqtestbed.netns.network import Network

__all__ = [
    "MOST_LANES",
    "DirectionCounters",
    "Lane",
    "LaneCounters",
    "Namespace",
    "Network",
    "choose_backend",
]
