"""Text files decode to the same string in each encoding that editors and spreadsheets save."""

import codecs
from pathlib import Path

import pytest

from hillcar_tui import BadInput
from hillcar_tui.formats.filesystem import decode_text

TEXT = "état,récompense\ncafé,–1\n"


@pytest.mark.parametrize("line_ending", ["\n", "\r\n"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_decode_text_supported_encoding_returns_the_original_text(encoding, line_ending):
    data = TEXT.replace("\n", line_ending).encode(encoding)

    assert decode_text(Path("file.csv"), data) == TEXT


def test_decode_text_excel_macintosh_csv_returns_the_original_text():
    data = TEXT.replace("\n", "\r").encode("macroman")

    assert decode_text(Path("file.csv"), data) == TEXT


@pytest.mark.parametrize("data", [b"PK\3\4\0\0", codecs.BOM_UTF16_LE + b"a\0b"])
def test_decode_text_binary_or_truncated_data_raises_bad_input(data):
    with pytest.raises(BadInput, match=r"file\.csv: not a text file"):
        decode_text(Path("file.csv"), data)
