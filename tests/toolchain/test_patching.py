"""A patch applies exactly, or is an error."""

import pytest

from pqtestbed import HostError
from pqtestbed.toolchain import patches

PATCH = "Why it is\nneeded.\n\n--- a/a.c\n+++ b/a.c\n@@ -1,5 +1,5 @@\n a\n b\n-c\n+C\n d\n e\n"


@pytest.fixture
def source(tmp_path, monkeypatch):
    (tmp_path / "toy-capital.patch").write_text(PATCH)
    monkeypatch.setattr(patches, "patches_of", lambda *projects: [tmp_path / "toy-capital.patch"])
    return tmp_path / "a.c"


@pytest.mark.parametrize("line_end", [b"\n", b"\r\n"])
def test_a_source_is_patched_whatever_its_line_ends(source, line_end):
    source.write_bytes(b"a b c d e ".replace(b" ", line_end))
    patches.patched("toy", source.parent)
    assert source.read_bytes() == b"a\nb\nC\nd\ne\n"
    assert patches.reasons("toy") == {"toy-capital": "Why it is needed."}


@pytest.mark.parametrize("lines", ["a b x d e ", "x b c d e ", "a b C d e "])
def test_a_source_that_has_changed_is_not_patched_blindly(source, lines):
    source.write_text(lines.replace(" ", "\n"))
    with pytest.raises(HostError, match=r"(?s)could not apply toy-capital\.patch.*FAILED"):
        patches.patched("toy", source.parent)
