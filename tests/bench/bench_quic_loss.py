"""Whether QUIC handshakes that lose a few packets all end. It needs no quiet machine."""

from support.benchmarks import finish, new_sweep, show, timed

WANTED = 20_000
MOST_LOST = 3
GRID = {
    "protocol": "quic",
    "link": {"rtt": ["20ms", "70ms", "200ms", "400ms"], "loss": ["4%", "10%"]},
    "quic": {"initcwnd": [10, 20, 30, 40]},
    # Flights of 2, 8, 16, 22 and 34 kB, the fourth after a hello as long.
    "tls": [
        {"hello": "browser"},
        {"hello": "browser", "sig": "mldsa44"},
        {"kex": "X25519", "padding": "15kB"},
        {"kex": "frodo1344aes"},
        {"hello": "browser", "padding": "32kB"},
    ],
    "samples": 300,
    "timeout": "20s",
    # With this one, the sweep waits for every attempt.
    "metric": "tls",
    "tolerance": "1s",
}


def endings():
    sweep = new_sweep("quic-loss", **GRID)
    timed(sweep)
    rows = sweep.rows()
    lost = rows.lost_up + rows.lost_down
    few = rows[lost.between(1, MOST_LOST)]
    show(f"handshakes that lost 1 to {MOST_LOST} packets", f"{len(few):,}", f"{WANTED:,}", len(few) >= WANTED)
    failed = few.outcome[few.outcome != "ok"]
    show("those that did not end well", failed.value_counts().to_dict() or "none", "none", failed.empty)
    for count, times_ms in rows.total_ms.groupby(lost.clip(upper=MOST_LOST + 1)):
        print(
            f"{count if count <= MOST_LOST else 'more'} lost: {len(times_ms):,} handshakes, "
            f"{times_ms.isna().sum()} failed, the slowest of the rest took {times_ms.max():,.0f} ms"
        )


if __name__ == "__main__":
    finish({"endings": endings})
