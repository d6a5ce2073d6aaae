from dataclasses import replace

import pytest
from support.synthetic import encoded

from pqtestbed import algorithms
from pqtestbed.errors import InputError
from pqtestbed.model import Cell, Link, Suite, Target, Tcp, Workload
from pqtestbed.pq_tls_benchmark import export_raw, import_files, names
from pqtestbed.store import samples
from pqtestbed.store.manifest import new_manifest, write_manifest
from pqtestbed.store.state import Evidence, new_entry

P256 = Cell(link=Link(rtt_ns=31_200_000), suite=Suite("P-256"))
LOSSY = replace(P256, link=Link(rtt_ns=31_200_000, loss_up_pct=0.1, loss_down_pct=0.1))
FILE = "prime256v1_31p200ms.csv"


def ok(time_ms, **columns):
    return {"backend": "netem", "valid": True, "outcome": "ok", "handshake_ms": time_ms} | columns


@pytest.fixture
def export(tmp_path):
    def export(attempts, spoiled=()):
        manifest = new_manifest("run", {}, seed=0)
        for cell, rows in attempts.items():
            manifest["cells"][cell.id] = new_entry(cell, Evidence(has_mismatch=cell in spoiled))
            content = encoded(row | {"cell": cell.id} for row in rows) if rows else b"damaged"
            samples.add_file(tmp_path / "run", "samples", "part", content)
        write_manifest(tmp_path / "run", manifest)
        written = export_raw(tmp_path / "run", tmp_path / "out")
        return {str(path.relative_to(tmp_path / "out")): path.read_text() for path in written}

    return export


def test_a_row_is_the_loss_rate_and_then_its_times(export):
    assert export({LOSSY: [ok(1063.5)], P256: [ok(64.25), ok(63.0)]}) == {FILE: "0,64.25,63.0\n0.1,1063.5\n"}


def test_failures_keep_their_rank_and_survive_a_round_trip(export, tmp_path, capsys):
    files = export({P256: [ok(63.5), ok(12.0, outcome="tls_error"), ok(None, outcome="timeout")]})
    assert files == {FILE: "0,63.5,inf,inf\n"}
    assert "2 failed attempt(s) are written as inf" in capsys.readouterr().err
    import_files(tmp_path / "out", tmp_path / "again")
    assert [path.read_text() for path in export_raw(tmp_path / "again", tmp_path / "twice")] == [files[FILE]]


def test_whatever_is_left_out_is_said(export, capsys):
    assert export({P256: [ok(63.5), ok(499.0, valid=False)], LOSSY: []}) == {FILE: "0,63.5\n"}
    said = capsys.readouterr().err
    assert all(part in said for part in ("1 invalid sample", "1 cell(s) without", "damaged", "backend=netem"))


def test_an_invalid_cell_is_left_out_and_named(export, capsys):
    assert export({P256: [ok(63.5)], LOSSY: [ok(64.0)]}, spoiled=[LOSSY]) == {FILE: "0,63.5\n"}
    said = capsys.readouterr().err
    assert f"{LOSSY.id} (P-256+ecdsa-p256, 31.2ms, 0.1% loss) is invalid, and is left out: some" in said


def test_a_run_of_only_invalid_cells_writes_nothing(export, tmp_path):
    with pytest.raises(InputError, match=f"{P256.id} .* is invalid"):
        export({P256: [ok(63.5)]}, spoiled=[P256])
    assert not (tmp_path / "out").exists()


def test_other_axes_and_back_ends_are_never_merged(export):
    wide = replace(P256, tcp=Tcp(initcwnd=20))
    assert export({P256: [ok(1.0), ok(2.0, backend="userspace")], wide: [ok(3.0)]}) == {
        f"initcwnd=10,backend=netem/{FILE}": "0,1.0\n",
        f"initcwnd=10,backend=userspace/{FILE}": "0,2.0\n",
        f"initcwnd=20,backend=netem/{FILE}": "0,3.0\n",
    }


def test_a_suites_name_stays_inside_the_directory(export):
    files = export({P256: [ok(1.0)], replace(P256, suite=Suite("X448", name="../..")): [ok(2.0)]})
    assert "suite=..%2F../X448_31p200ms.csv" in files


def test_a_signature_sweep_is_named_by_its_signatures(export):
    suites = [Suite("p256_kyber512_90s", (sig,)) for sig in ("ecdsa-p256", "dilithium2_r2")]
    files = export({replace(P256, suite=suite): [ok(1.0)] for suite in suites})
    assert set(files) == {"ecdsap256_31p200ms.csv", "dilithium2_31p200ms.csv"}


def test_every_algorithm_comes_back_as_itself(tmp_path):
    suites = [Suite("my_kem", ("mldsa65", "ecdsa-p256"))]
    for known in algorithms.all_algorithms():
        suites.append(Suite(known.name) if known.kind == "kex" else Suite(names.SIG_SWEEP_KEX, (known.name,)))
    for suite in suites:
        name = names.write_name(suite, 1_000_001, sig_sweep=False)
        assert names.read_name(tmp_path / name, [])[:2] == (suite, 1_000_001)


@pytest.mark.parametrize(
    ("cell", "cause"),
    [
        (Cell(link=Link(loss_up_pct=1)), "differs by direction"),
        (Cell(target=Target("localhost", 1)), "real network"),
        (Cell(workload=Workload("throughput")), "throughput"),
    ],
)
def test_what_the_format_cannot_hold_is_refused(export, tmp_path, cell, cause):
    with pytest.raises(InputError, match=cause):
        export({P256: [ok(1.0)], cell: [ok(1.0)]})
    assert not (tmp_path / "out").exists()


def test_percentiles_are_not_exported_as_samples(tmp_path):
    (tmp_path / FILE).write_text("pktloss,percent05\n0,63.5\n")
    import_files(tmp_path / FILE, tmp_path / "run")
    with pytest.raises(InputError, match="no valid samples"):
        export_raw(tmp_path / "run", tmp_path / "out")


def test_old_results_are_not_overwritten(export, tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / FILE).write_text("0,61.0\n")
    with pytest.raises(InputError, match="already exists"):
        export({P256: [ok(1.0)]})
    assert (tmp_path / "out" / FILE).read_text() == "0,61.0\n"
