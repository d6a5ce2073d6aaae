"""A file is identified by its content."""

import pytest
from support.site_chains import make_site

from pqtestbed.config import load_experiment
from pqtestbed.errors import InputError


def cell_id(folder, text):
    (folder / "e.yaml").write_text(text)
    return load_experiment(folder / "e.yaml").cells[0].id


def test_an_edit_makes_a_new_cell_and_moving_or_saving_anew_does_not(tmp_path):
    def with_directives(name, content):
        (tmp_path / name).write_bytes(content)
        return cell_id(tmp_path, f"server: {{nginx: {name}}}")

    first = with_directives("one", b"ssl_buffer_size 4k;\n")
    assert with_directives("one", b"ssl_buffer_size 8k;\n") != first
    assert with_directives("other", "ssl_buffer_size  4k;\r\n".encode("utf-16")) == first


def test_a_file_that_we_parse_counts_by_what_we_read_in_it(tmp_path):
    text = "target: {host: 127.0.0.1, port: 443, ca: ca.pem}"
    make_site().files(tmp_path)
    first = cell_id(tmp_path, text)
    (tmp_path / "ca.pem").write_text("A comment\n" + (tmp_path / "ca.pem").read_text())
    assert cell_id(tmp_path, text) == first
    make_site().files(tmp_path)
    assert cell_id(tmp_path, text) != first
    with pytest.raises(InputError, match=r"e.yaml:1: device: .*ca.pem: not what `pqtestbed primitives"):
        cell_id(tmp_path, "{mode: replay, client: {device: ca.pem}}")


@pytest.mark.parametrize("edited", ["a.sh", "b.sh", "bin/tool", "elsewhere"])
def test_a_command_counts_by_every_file_and_program_that_it_leads_to(tmp_path, monkeypatch, edited):
    (tmp_path / "bin").mkdir()
    files = {"a.sh": "sh b.sh", "b.sh": f"tool <{tmp_path}/elsewhere", "bin/tool": "true", "elsewhere": "x"}
    for name, text in files.items():
        (tmp_path / name).touch(0o755)
        (tmp_path / name).write_text(text)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    first = cell_id(tmp_path, "client: {command: sh a.sh}")
    (tmp_path / edited).write_text(files[edited] + "\n# more")
    assert cell_id(tmp_path, "client: {command: sh a.sh}") != first
