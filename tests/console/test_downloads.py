"""Chat text stays text in a downloaded file."""

import csv

import pytest

from silobuzz.console.downloads import COLUMNS, format_csv, format_markdown


def build_row(text):
    return tuple(text if column in ("Text", "Author") else "" for column in COLUMNS)


@pytest.mark.parametrize(
    "text", ["=1+1", "+1", "-1+2", "@SUM(A1)", "＝1+1", "\u200b=1+1", "a;=1+1", 'a"; "=1+1']
)
@pytest.mark.parametrize("delimiter", ",;")
def test_no_csv_cell_is_a_formula(text, delimiter):
    line = format_csv("Decisions", [build_row(text)]).splitlines()[1]
    for cell in next(csv.reader([line], delimiter=delimiter)):
        assert not cell.strip(' "').startswith((*"=+-@＝", "\u200b"))


def test_csv_keeps_other_text():
    text = 'Zoë said "2+2=4", twice'
    (row,) = csv.DictReader(format_csv("Decisions", [build_row(text)]).splitlines())
    assert row["Text"] == text


def test_markdown_escapes_markup_and_cell_boundaries():
    table = format_markdown("Decisions", [build_row("![x](http://a.test) | <b>")])
    escaped = r"\!\[x\](http\://a.test) \| \<b\>"
    assert table.splitlines()[2:] == [
        "| Text | Author |",
        "| --- | --- |",
        f"| {escaped} | {escaped} |",
    ]
