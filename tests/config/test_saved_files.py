"""Files as people and their editors save them."""

import codecs
import random

import pytest

from pqtestbed.errors import InputError

CLEAN = """\
# Zoë's sweep
name: café
link:
  rtt: [31.2ms, 195.7ms]
  loss: [0%, {from: 0.5%, to: 1%, step: 0.5%}]
  loss_unit: aggregate
tls:
  - kex: P-256
    sig: mldsa65 > ecdsa-p256
    resume: true
samples: 1500
"""

VARIANTS = {
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "UTF-16": CLEAN.replace("\n", "\r\n").encode("utf-16"),
    "UTF-16 big-endian": codecs.BOM_UTF16_BE + CLEAN.encode("utf-16-be"),
    "Windows-1252": CLEAN.encode("cp1252"),
    "CR": CLEAN.replace("\n", "\r"),
    "upper case": CLEAN.upper().replace("CAFÉ", "café"),
    "stray spaces": CLEAN.replace(":", " :").replace("ms", " ms").replace("\n", " \t\n\n"),
    "no-break spaces": CLEAN.replace("  ", "\u00a0\u00a0"),
    "hyphen in a key": CLEAN.replace("loss_unit", "loss-unit"),
    "quotes": CLEAN.replace("1500", '"1500"').replace("true", "'yes'"),
    "document markers": f"%YAML 1.1\n---\n{CLEAN}...\n---\n",
}


@pytest.mark.parametrize("content", VARIANTS.values(), ids=VARIANTS)
def test_same_as_the_clean_file(load, content):
    saved = load(content if isinstance(content, bytes) else content.encode())
    assert (saved.name, saved.samples, saved.cells) == ("café", 1500, load(CLEAN).cells)


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16"])
@pytest.mark.parametrize("name", ["ÅÄÖ", "½ ± °", "é"])
def test_a_short_file_is_not_taken_for_another_encoding(load, name, encoding):
    assert load(f"samples: 5\nname: {name}\n".encode(encoding)).name == name


@pytest.mark.parametrize(
    "content", [CLEAN.encode("utf-16-le"), CLEAN.encode("utf-16")[:-1]], ids=["no mark", "cut"]
)
def test_utf_16_that_cannot_be_read_is_named(refusal, content):
    assert "save it as text in UTF-8" in refusal(content)


def test_lines_are_counted_in_any_encoding(refusal):
    content = CLEAN.replace("P-256", "P-265").replace("\n", "\r\n").encode("utf-16")
    assert refusal(content).startswith("8: kex:")


@pytest.mark.parametrize("name", ["no", "1.10", "010", "1:30", "2026-01-01", "1e3"])
def test_a_name_stays_text(load, name):
    assert load(f"name: {name}").name == name


def test_an_accent_is_the_same_however_it_is_stored(load):
    assert load("name: cafe\u0301").name == "caf\u00e9"


def test_anchors_and_merges(load):
    cells = load("link: [&base {rtt: 10ms, loss: 1%}, {loss: 2%, <<: *base}]").cells
    assert [(cell.link.rtt_ns, cell.link.loss_up_pct) for cell in cells] == [(10**7, 1), (10**7, 2)]


def test_a_damaged_file_is_read_or_refused_by_line(load, tmp_path):
    generator = random.Random(1)
    refused = 0
    for _ in range(500):
        content = bytearray(CLEAN.encode())
        for _ in range(generator.randint(1, 3)):
            at = generator.randrange(len(content))
            content[at : at + generator.randint(0, 3)] = [
                generator.choice(b"[]{}:,-&*!|>%@?'\"\\#\n\t \xff0")
            ]
        try:
            assert load(bytes(content)).cells
        except InputError as error:
            refused += 1
            assert str(error).removeprefix(f"{tmp_path}/e.yaml:").partition(": ")[0].isdigit()
    assert refused > 250
