import json
import re
from pathlib import Path

import pyarrow as pa
import pytest
from support import pqtestbed

from pqtestbed.analysis import load
from pqtestbed.errors import InputError
from pqtestbed.pq_tls_benchmark import import_files
from pqtestbed.store.manifest import cells_of, read_manifest
from pqtestbed.store.samples import read_tables

CASES = Path(__file__).with_name("cases")
NAME = "prime256v1_31p169ms.csv"
RAW = "0,63.451,64.1,63.9\r\n0.5,63.7,1066.66,64\r\n"
RAW_TIMES = [(0, 63.451), (0, 64.1), (0, 63.9), (0.5, 63.7), (0.5, 1066.66), (0.5, 64)]
PERCENTILES = "pktloss,percent0375,percent05,percent095\n0.0,63.5,63.75,64.5\n2.5,63.25,64,1066.5\n"


@pytest.fixture
def imported(tmp_path):
    def imported(files):
        for name, content in (files if isinstance(files, dict) else {NAME: files}).items():
            path = tmp_path / "old" / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        import_files(tmp_path / "old", tmp_path / "run")
        return tmp_path / "run"

    return imported


def cells_in(run):
    return list(cells_of(read_manifest(run)).values())


def samples_of(run):
    return pa.concat_tables(read_tables(run, [])).to_pylist()


def test_raw_times_become_samples_that_claim_nothing_more(imported):
    run = imported(RAW)
    rows = samples_of(run)
    assert [(row["loss_pct"], row["handshake_ms"]) for row in rows] == RAW_TIMES
    assert {row["cell"] for row in rows} == read_manifest(run)["cells"].keys()
    expected = {"kex": "P-256", "rtt_ms": 31.169, "mode": "imported", "backend": "imported", "outcome": "ok"}
    assert (expected | {"group": None, "tcp_ms": None, "bytes_sent": None}).items() <= rows[0].items()


@pytest.mark.parametrize(
    "content",
    [
        PERCENTILES,
        "# " + PERCENTILES,
        "Handshakes; 2020\n\n" + PERCENTILES.upper().replace(",", ";").replace(".", ","),
        "percent095,pktloss,percent05,percent0375\n64.5,0%,63.75,63.5\n1066.5,2.5%,64,63.25\n",
    ],
)
def test_percentiles_stay_percentiles(imported, content):
    run = imported(content)
    assert [entry["percentiles"] for entry in read_manifest(run)["cells"].values()] == [
        {"37.5": 63.5, "50": 63.75, "95": 64.5},
        {"37.5": 63.25, "50": 64, "95": 1066.5},
    ]
    assert list(read_tables(run, [])) == []


@pytest.mark.parametrize(
    ("name", "label", "rtt_ns"),
    [
        ("p256_frodo640aes_195p719ms.csv", "p256_efrodo640aes+ecdsa-p256", 195_719_000),
        ("p256-kyber512_90s_5p605ms.csv", "p256_kyber512_90s+ecdsa-p256", 5_605_000),
        ("p256_kyber512_5ms.csv", "p256_kyber512_r2+ecdsa-p256", 5_000_000),
        ("DILITHIUM2_31P086MS.CSV", "p256_kyber512_90s+dilithium2_r2", 31_086_000),
        ("ecdsap256_31p086ms.csv", "p256_kyber512_90s+ecdsa-p256", 31_086_000),
        ("p256_kyber90s512_5ms.csv", "p256_kyber512_90s+ecdsa-p256", 5_000_000),
        ("dilithium5_5ms.csv", "p256_kyber512_90s+dilithium5", 5_000_000),
        ("falconpadded512_5ms.csv", "p256_kyber512_90s+falconpadded512", 5_000_000),
        ("sig/prime256v1_5ms.csv", "p256_kyber512_90s+ecdsa-p256", 5_000_000),
        ("kex/data/MyKem_1p0ms.csv", "MyKem+ecdsa-p256", 1_000_000),
        ("data/sig/mysig_1p0ms.csv", "p256_kyber512_90s+mysig", 1_000_000),
    ],
)
def test_a_name_means_what_it_meant_in_2020(imported, name, label, rtt_ns):
    cell = cells_in(imported({name: RAW}))[0]
    assert (cell.suite.label, cell.link.rtt_ns) == (label, rtt_ns)


def test_the_classical_suite_comes_first_as_the_baseline(imported):
    run = imported({"p256_frodo640aes_31p169ms.csv": RAW, "prime256v1_195p719ms.csv": RAW, NAME: RAW})
    first = cells_in(run)[0]
    assert (first.suite.kex, first.link.rtt_ns) == ("P-256", 31_169_000)


SAVED = {
    "byte-order mark": RAW.encode("utf-8-sig"),
    "UTF-16 with tabs": RAW.replace(",", "\t").encode("utf-16"),
    "decimal commas": RAW.replace(",", ";").replace(".", ","),
    "quoted decimal commas": '0,"63,451","64,1","63,9"\n"0,5","63,7","1.066,66",64\n',
    "thousands": RAW.replace("1066.66", '"1,066.66"'),
    "stray spaces": RAW.replace(",", " ,\t"),
    "blank rows and columns": ",,\n\n" + "".join(f",{line},,\n\n" for line in RAW.split()),
    "title": "sep=,\nRun 3; Zoë's laptop,,,\n" + RAW,
    "comments": "# loss, 1, 2, 3\n" + RAW + "# end\n",
}


@pytest.mark.parametrize("content", SAVED.values(), ids=SAVED)
def test_same_as_the_clean_file(imported, content):
    assert [(row["loss_pct"], row["handshake_ms"]) for row in samples_of(imported(content))] == RAW_TIMES


@pytest.mark.parametrize(
    ("content", "line", "cause"),
    [
        ("", 1, "no rows"),
        ("words\n", 1, "no row holds"),
        (b"PK\x03\x04", 1, "not plain text"),
        (RAW + "1,63,nan\n", 3, "column 3"),
        (RAW + "1,63,,64\n", 3, "column 3"),
        (RAW + "1,-63\n", 3, "column 2"),
        (RAW + "1\n", 3, "no times"),
        (RAW + "163,64\n", 3, "below 100%"),
        (RAW + "0.50,64\n", 3, f"is also at .*{NAME}:2"),
        ("#N/A,63,64\n" + RAW, 1, "column 1"),
        ("0;63,5;64.25\n", 1, "decimal mark"),
        ("0;63,451;64.251\n", 1, "decimal mark"),
        ("63.451,64.1,63.9\n64.2,63.5,1064.5\n", 1, "loss column seems to be missing"),
        ("42,43,42\n", 1, "loss column seems to be missing"),
        ("163.451,164.1\n", 1, "is the loss column missing"),
        ('0,"1,064","1,065"\n', 1, "1064 ms or 1.064 ms"),
        ("0;64;65\n1;1.064;66\n", 2, "1064 ms or 1.064 ms"),
        ("0,64,65\n1,1.064,66\n", 2, "1064 ms or 1.064 ms"),
        ('pktloss,percent05,percent095\n1,"1,064","1,065"\n', 2, "1064 ms or 1.064 ms"),
        ("loss,low,mid,high\n" + RAW, 1, "names no percentile"),
        ("0,61,62,63,64,65,66,67\n1,61,62,63,64,65,66,99\n", 1, "without their header"),
        (PERCENTILES + "3,63,64\n", 4, "column 4"),
        (PERCENTILES + "3,63,64,65,66\n", 4, "5 columns"),
        (PERCENTILES + "3,63,65,64\n", 4, "lower time"),
        ("pktloss,percent05,median\n0,1,1\n", 1, "mean the same"),
        ("pktloss,percent05\n", 1, "no rows below"),
    ],
)
def test_a_bad_file_is_named_and_nothing_is_written(imported, tmp_path, content, line, cause):
    with pytest.raises(InputError, match=f"{NAME}:{line}: .*{cause}"):
        imported({"ecdsap256_1p0ms.csv": RAW, NAME: content})
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("case", "cause"),
    [("no-loss-column", ":1: the loss column .* 42.325"), ("thousands", ":2: 1,064 could mean 1064 ms")],
)
def test_a_file_with_two_readings_is_refused(tmp_path, case, cause):
    with pytest.raises(InputError, match=cause):
        import_files(CASES / case, tmp_path / "run")


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("0;63,451;64,125\n", [(0, 63.451), (0, 64.125)]),
        ("0,63.451,64\n", [(0, 63.451), (0, 64)]),
        ("15,12.625,1012.5\n", [(15, 12.625), (15, 1012.5)]),
        ("0,12,13\n15,12,1012\n", [(0, 12), (0, 13), (15, 12), (15, 1012)]),
    ],
)
def test_a_file_with_one_likely_reading_is_not(imported, content, expected):
    rows = samples_of(imported({"prime256v1_5p6ms.csv": content}))
    assert [(row["loss_pct"], row["handshake_ms"]) for row in rows] == expected


def test_files_pinged_apart_are_compared_on_one_link(tmp_path, capsys):
    import_files(CASES / "near-rtts", tmp_path / "run")
    found = load(tmp_path / "run").compare(percentiles=[50])
    assert found[["rtt_ms", "loss_pct"]].to_numpy().tolist() == [[30.11, 0], [30.11, 1]]
    assert found["ms"].tolist() == pytest.approx([3, 3], abs=0.3)
    assert "dilithium2_30p160ms.csv: its RTT is taken as 30.11 ms" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("files", "rtts_ms"),
    [
        ("prime256v1_5p4 mlkem512_5p6 prime256v1_195p7 mlkem512_195p4", [5.4, 195.7, 5.4, 195.7]),
        ("prime256v1_30 prime256v1_30p2 mlkem512_30p01 mlkem512_30p19", [30, 30.2, 30, 30.2]),
        ("prime256v1_30 mlkem512_31", [30, 31]),
        ("prime256v1_0p1 mlkem512_0p4", [0.1, 0.4]),
        # The two sweeps have a suite in common.
        ("prime256v1_31p2 p256_kyber512_90s_31p3 ecdsap256_31p1 dilithium2_31p2", [31.2, 31.1, 31.2, 31.1]),
    ],
)
def test_only_a_pings_noise_is_taken_out(imported, files, rtts_ms):
    run = imported({f"{name}ms.csv": "0,463.5\n" for name in files.split()})
    assert [cell.link.rtt_ns / 1e6 for cell in cells_in(run)] == rtts_ms


def test_each_renaming_is_printed_with_a_way_out_that_works(imported, tmp_path, capsys):
    import_files(CASES / "recent-names", tmp_path / "first")
    said = capsys.readouterr().err
    renamed = re.findall(r"(\w+) is read as (\w+), .* rename the file to (\S+)", said)
    assert [found[:2] for found in renamed] == [
        ("frodo640aes", "efrodo640aes"),
        ("hqc128", "hqc128_r2"),
        ("kyber768", "kyber768_r2"),
    ]
    cells = cells_in(imported({name: RAW for _, _, name in renamed}))
    assert {cell.suite.kex for cell in cells} == {"frodo640aes", "hqc128", "kyber768"}


def test_an_unknown_algorithm_is_not_guessed_to_be_a_kex(imported):
    with pytest.raises(InputError, match="folder named kex or sig"):
        imported({"mystery_1p0ms.csv": RAW})


def test_what_is_left_out_or_suspect_is_said(imported, capsys):
    imported({NAME: "My title\n0,0.063,0.064\n", "other.csv": RAW})
    said = capsys.readouterr().err
    assert "other.csv: left out" in said and ":1: taken as a title" in said and "one round trip" in said


@pytest.mark.exhaustive
def test_the_command_makes_a_whole_run_and_never_replaces_one(tmp_path):
    (tmp_path / NAME).write_text(RAW)
    (tmp_path / "dilithium2_31p086ms.csv").write_text(PERCENTILES)
    run = tmp_path / "run"
    assert pqtestbed("import", tmp_path, "--out", run).returncode == 0
    assert "1066.5" in (run / "summary.csv").read_text() and list(run.glob("plots/*.png"))
    again = pqtestbed("import", tmp_path / NAME, "--out", run)
    assert again.returncode == 2 and "already exists" in again.stderr
    assert len(json.loads((run / "manifest.json").read_text())["cells"]) == 4
