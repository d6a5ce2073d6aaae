"""Finds the line that names the cause in what a failing program wrote."""

import re
import textwrap

# All that follows this in a message is a user's program speaking. sweep/storable.py goes by it.
QUOTE = "it wrote: "
# As in clients/supervise/report.h.
TAIL_BYTES = 32768
_LONGEST_LINE = 300
_COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
# The most telling kind of line comes first. Of a chain of errors, the index picks the root.
_CAUSES = [
    (re.compile(pattern), index)
    for pattern, index in (
        (r"(panic|fatal error): ", 0),  # Go
        (r"(Caused by: |Exception in thread \".*\" )?[\w.$]*(Error|Exception)( \[\w+\])?(: |$)", -1),
        (r"curl: \(\d+\)", -1),
        (r"verify error:", 0),  # openssl s_client
        (r"\w+:error:[0-9A-F]{8}:", 0),  # OpenSSL's error queue
        (r"(?i).*\b(error|fatal|fail(ed|ure)?|cannot|can't|unable|refused|denied|invalid|not found)\b", -1),
        (r"(?!exit status \d+$)\S", -1),  # Stack frames are indented, and `go run` has the last word.
        (r"", -1),
    )
]


def quote(output: bytes) -> str:
    """Give that line as the end of a sentence about the program."""
    text = _COLOUR.sub("", output.decode(errors="replace").replace("\0", "\n"))
    lines = [line for line in text.splitlines() if line.strip()]
    if len(output) >= TAIL_BYTES and len(lines) > 1:
        del lines[0]  # Its beginning is lost.
    for pattern, index in _CAUSES:
        if found := [line for line in lines if pattern.match(line)]:
            line = "".join(each if each.isprintable() else " " for each in found[index])
            return QUOTE + textwrap.shorten(
                line, _LONGEST_LINE, placeholder=" ...", break_long_words=False, break_on_hyphens=False
            )
    return "it wrote nothing"
