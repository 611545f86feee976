"""Lists as CSV and Markdown files, in which chat text stays text."""

import csv
import io
import re
import unicodedata
from collections.abc import Sequence

from silobuzz.common.text import collapse_whitespace
from silobuzz.console.presentation import describe_item, describe_source
from silobuzz.domain.answers import DisplayNames
from silobuzz.domain.memory import Commitment, ResultItem
from silobuzz.domain.transport import Renderer
from silobuzz.nlp.text.user_keys import replace_user_keys
from silobuzz.services.answers.formatting import format_date

COLUMNS = ("Date", "Kind", "State", "Text", "Author", "Channel", "Owners", "Due", "Id", "Link")

# Some spreadsheets split a CSV line at semicolons, and ignore quotes around the part.
_FORMULA_START = re.compile(r"(^|;)(?=[\s\"]*[=+\-@＝＋－＠])")
_MARKDOWN_SYNTAX = re.compile(r"[\\`*_~\[\]<>&|#$@!]|:(?=\S)|(?<=www)\.", re.IGNORECASE)

type Row = tuple[str, ...]


def build_row(renderer: Renderer, item: ResultItem, display_names: DisplayNames) -> Row:
    """Return a value for each of `COLUMNS`, on one line."""
    memory, commitment = item.memory, item.commitment or Commitment()
    source, view = describe_source(memory, display_names), describe_item(item, display_names)
    cells = (
        format_date(memory, display_names.zone),
        view.kind_label,
        ", ".join(view.state_labels),
        replace_user_keys(memory.text, display_names.names),
        source.author,
        source.channel,
        ", ".join(map(display_names.get_user_name, commitment.owners)),
        str(commitment.due or ""),
        memory.id,
        renderer.build_permalink(memory, display_names) or "",
    )
    return tuple(map(collapse_whitespace, cells))


def format_csv(_title: str, rows: Sequence[Row]) -> str:
    """Start with a byte order mark, without which Excel does not decode UTF-8."""
    output = io.StringIO()
    writer = csv.writer(output, quoting=csv.QUOTE_ALL)
    writer.writerows([COLUMNS, *(map(_escape_formula, row) for row in rows)])
    return f"\ufeff{output.getvalue()}"


def format_markdown(title: str, rows: Sequence[Row]) -> str:
    """Return a table without the columns that are empty in every row."""
    cells = [[*map(_escape_markdown, row), link and f"[Open](<{link}>)"] for *row, link in rows]
    used = [i for i in range(len(COLUMNS)) if not cells or any(row[i] for row in cells)]
    table = [COLUMNS, ["---"] * len(COLUMNS), *cells]
    lines = (f"| {' | '.join(row[index] for index in used)} |\n" for row in table)
    return f"# {title}\n\n{''.join(lines)}"


def _escape_formula(cell: str) -> str:
    """Put an apostrophe before what a spreadsheet could read as the start of a formula."""
    is_hidden_start = cell and unicodedata.category(cell[0]).startswith("C")
    return ("'" if is_hidden_start else "") + _FORMULA_START.sub(r"\1'", cell)


def _escape_markdown(cell: str) -> str:
    return _MARKDOWN_SYNTAX.sub(r"\\\g<0>", cell)
