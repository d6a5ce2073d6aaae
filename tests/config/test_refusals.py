"""Each bad file is refused with its line and its cause."""

import pytest

from pqtestbed.config import load_experiment
from pqtestbed.errors import InputError
from pqtestbed.model import limits

TARGET = "target: {host: localhost, port: 1, ca: ca.pem}\n"


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        # Keys and shapes.
        ("link:\n  rtt: 1ms\n  los: 1%", 3, "did you mean loss?"),
        ("link:\n  delay: 15ms", 2, "one way, and rtt is the round trip; write `rtt: 30ms`"),
        ("link:\n  one_way_delay: [2.5ms, 1s]", 2, "write `rtt: [5ms, 2s]`"),
        ("delay: 15ms 2ms", 1, "twice as much as rtt, under link"),
        ("link:\n  latency: 15ms", 2, "if this is one way, write `rtt: 30ms`"),
        ("name: a\nrtt: 1ms", 2, "belongs under link"),
        ("tls:\n  kex: X25519\n  samples: 5", 3, "belongs at the top level"),
        ("link:\n\n\nsamples: 5", 1, "needs keys"),
        ("link:\n  loss:\n\n  rtt: 1ms", 2, "has no value"),
        ("link:\n  loss: ~", 2, "has no value"),
        ("link:\n  loss: []", 2, "list is empty"),
        ("tls: []", 1, "list is empty"),
        ("tls:\n  sig: [[mldsa65, ed25519]]", 2, "root > leaf"),
        ("tls:\n  kex: {from: a, to: b}", 2, "not a mapping"),
        ("samples: [1, 2]", 1, "can't be a list"),
        ("- link", 1, "key: value"),
        # Values.
        ("link:\n  loss:\n    - 1%\n    - 0.05", 4, "loss: 0.05 could mean 0.05% or 5%"),
        ("link:\n  loss: [0,5%, 1%]", 2, "0,5% could be one number or two"),
        ("link:\n  loss: [0,5%]", 2, "0,5% could be one number or two"),
        ("link: {loss: 0,5%}", 1, "decimal point"),
        ("link:\n  loss: 100%", 2, "below 100%"),
        ("link:\n  rate: 0", 2, "or unlimited"),
        ("link:\n  mtu: 9001", 2, "from 576 to 9000"),
        ("link: fiber", 1, "did you mean fibre?"),
        ("samples: 0", 1, "out of range"),
        ("mode: imported", 1, "live, replay"),
        ("tcp:\n  metrics_cache: maybe", 2, "neither true nor false"),
        ('name: "a\\nb"', 1, "line break"),
        ("tls:\n  kex: mlkem786", 2, "did you mean mlkem768?"),
        ("tls:\n  sig: X25519", 2, "is a key exchange"),
        ("tls:\n  kex: mldsa65", 2, "is a signature algorithm"),
        ("tls:\n  sig: mldsa65 >", 2, "lacks an algorithm"),
        ("providers: e.yaml\ntls:\n  kex: a;b", 3, "letters, digits"),
        ("providers: [e.yaml,\n  missing.so]", 2, "there is no file"),
        ("target: {host: 'https://localhost', port: 1, ca: ca.pem}", 1, "no scheme or port"),
        ("target: {host: localhost, port: 1, bundle: missing}", 1, "there is no directory"),
        # Ranges.
        ("link:\n  loss: {from: 1%, to: 5%}", 2, "no step"),
        ("link:\n  loss: {from: 1%, to: 5%, step: 0}", 2, "above 0"),
        ("link:\n  loss: {from: 5%, to: 1%, step: 1%}", 2, "backwards"),
        ("link:\n  loss: {from: 1%, to: 5%, step: 1}", 2, "1% or 100%"),
        # Keys that contradict each other, or would have no effect.
        ("samples: 5\nbudget: 1min", 2, "keep one"),
        ("link:\n  rtt: 9ms\n  jitter: 5ms", 3, "half the rtt of 9ms"),
        ("link:\n  reorder: 1%", 2, "needs an rtt"),
        ("link:\n  burst: 50ms", 2, "without loss"),
        ("link:\n  queue: 10", 2, "without a rate"),
        ("link:\n  loss: 1%\n  loss_up: 2%\n  loss_down: 3%", 2, "no effect"),
        ("link:\n  profile: [dc-near, dc-far]\n  rtt: 1ms", 2, "the same thing"),
        ("tls:\n  - name: a\n  - name: b", 3, "the same thing"),
        ("tls:\n  name: a\n  kex: [X25519, X448]", 2, "would stand for both"),
        ("workload:\n  size: 100kB", 2, "set kind to fetch"),
        ("workload:\n  kind: fetch\n  duration: 1s", 3, "set kind to throughput"),
        ("workload:\n  kind: throughput\n  load: 70%", 3, "no effect"),
        ("server:\n  slowdown: 4", 2, "only in replay"),
        ("mode: live\nserver:\n  device: board.json", 3, "only in replay"),
        ("mode: replay\nclient:\n  slowdown: 4\n  device: board.json", 3, "keep one"),
        ("mode: replay\nworkload: throughput", 2, "mode: live"),
        ("mode: replay\nworkload:\n  load: 70%", 3, "mode: live"),
        (TARGET + "link: lte", 2, "real network"),
        (TARGET + "tcp: {initcwnd: 20}", 2, "real network"),
        (TARGET + "mode: replay", 2, "can't replay"),
        (TARGET + "workload: throughput", 2, "server's CPU"),
        (TARGET + "tls: {scts: 2}", 2, "with a bundle"),
        ("target: {port: 1, ca: ca.pem}", 1, "needs a host"),
        ("target: {host: localhost, port: 1}", 1, "either bundle"),
        # YAML itself.
        ("# nothing\n", 1, "empty"),
        ("link:\n\trtt: 1ms", 2, "tab"),
        ("link:\n  rtt: 1ms\n  rtt: 2ms", 3, "duplicate key"),
        ("link:\n  rtt: 1ms\n  RTT: 2ms", 3, "duplicate key"),
        ("link:\n  rtt: [1ms, 2ms\n  loss: 1%\nsamples: 5", 2, "bracket"),
        ("link:\n  rtt: 1ms\n   loss: 1%", 3, "indentation"),
        ("samples: 1\n---\nsamples: 2", 3, "second document"),
        ("name: !!python/object/apply:os.getcwd []", 1, "tag"),
        ("link: &a [*a]", 1, "no anchor"),
        ("name: a\n\0", 2, "not plain text"),
    ],
)
def test_refused(refusal, text, line, cause):
    message = refusal(text)
    assert message.startswith(f"{line}: ") and cause in message, message


def windows(count):
    return f"tcp: {{initcwnd: {{from: 1, to: {count}}}}}\n"


def timeouts(count):
    return f"timeout: {{from: 1ms, to: {count}ms, step: 1ms}}\n"


@pytest.mark.parametrize(
    ("text", "limit"),
    [
        ("#" * (limits.FILE_BYTES + 1), limits.FILE_BYTES),
        ("link: " + "[" * 5000, limits.NESTING),
        (
            "a0: &a0 [1, 1]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60)),
            limits.NODES,
        ),
        ("a0: &a0 [1]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(99)), limits.NESTING),
        (timeouts(limits.RANGE_LENGTH + 1), limits.RANGE_LENGTH),
        (timeouts(limits.CELLS // 100 + 1) + windows(100), limits.CELLS),
        ("providers: " + "a" * (limits.TEXT_LENGTH + 1), limits.TEXT_LENGTH),
        ("name: " + "a" * (limits.NAME_LENGTH + 1), limits.NAME_LENGTH),
        ("tls: {sig: " + " > ".join(["ed25519"] * (limits.CHAIN_LENGTH + 1)) + "}", limits.CHAIN_LENGTH),
    ],
    ids=["bytes", "nesting", "aliases", "nested aliases", "range", "cells", "text", "name", "chain"],
)
def test_a_limit_is_named(refusal, text, limit):
    assert f"the limit is {limit:,}" in refusal(text)


def test_the_limits_themselves_are_allowed(load):
    assert len(load(timeouts(limits.RANGE_LENGTH)).cells) == limits.RANGE_LENGTH
    assert len(load(timeouts(limits.CELLS // 100) + windows(100)).cells) == limits.CELLS


def test_a_dict_follows_the_same_rules():
    with pytest.raises(InputError, match=r"loss: 0\.05 could mean"):
        load_experiment({"link": {"loss": 0.05}})
    endless = {}
    endless["link"] = endless
    with pytest.raises(InputError, match="nested too deeply"):
        load_experiment(endless)


def test_a_missing_file_gets_the_nearest_bundled_name():
    with pytest.raises(InputError, match=r"paper-kx: no such experiment file; did you mean .* paper-kex"):
        load_experiment("paper-kx")
