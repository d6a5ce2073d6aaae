"""Which files were measured on one link. The harness pings anew for each algorithm, so their names differ."""

from pqtestbed.model import NS_PER_MS
from pqtestbed.pq_tls_benchmark.names import FileName


def shared_rtts(files: list[FileName]) -> dict[FileName, int]:
    """Each file's RTT: that of an earlier file of its sweep, if the two are within a ping's noise.

    Two files of one suite are never put on one link, since their RTTs differ on purpose.
    """
    taken = {(file.suite, file.rtt_ns) for file in files}
    links: dict[bool, list[int]] = {False: [], True: []}
    shared = {}
    for file in files:
        of_sweep = links[file.of_sig_sweep]
        nearest = min(of_sweep, key=lambda rtt_ns: abs(rtt_ns - file.rtt_ns), default=file.rtt_ns)
        if abs(nearest - file.rtt_ns) <= _noise_ns(nearest) and (file.suite, nearest) not in taken:
            taken.add((file.suite, nearest))
            shared[file] = nearest
        else:
            of_sweep.append(file.rtt_ns)
            shared[file] = file.rtt_ns
    return shared


def _noise_ns(rtt_ns: int) -> float:
    return min(rtt_ns / 10, max(NS_PER_MS / 2, rtt_ns / 200))
