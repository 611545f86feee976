"""Finds the passwords in a Markdown table.

Every quantifier is bounded or possessive, so the running time is linear in the text's length.
"""

import re
from collections.abc import Iterator

from silobuzz.nlp.text.password_words import is_description
from silobuzz.nlp.text.secret_values import (
    PASSWORD_LABEL,
    REFERENCE,
    Span,
)

_TABLE_DELIMITER_ROW = re.compile(r"[ |:]*+-[ |:-]*+\s*+")
_PASSWORD_HEADER = re.compile(rf"[ *_`]*+(?:{PASSWORD_LABEL})[ *_`]*+", re.IGNORECASE)


def find_table_passwords(text: str) -> Iterator[Span]:
    """Yield the span of each cell in a Markdown table's password column."""
    column_indexes: set[int] = set()
    previous_cells: list[str] = []
    offset = 0
    for line in text.split("\n"):
        cells = line.split("|")
        if len(cells) == 1:
            column_indexes = set()
        elif _TABLE_DELIMITER_ROW.fullmatch(line):
            column_indexes = {
                index
                for index, cell in enumerate(previous_cells)
                if _PASSWORD_HEADER.fullmatch(cell)
            }
            offset += len(line) + 1
            continue
        for index, cell in enumerate(cells):
            value = cell.strip().strip("`")
            is_candidate = index in column_indexes and len(value) >= 4
            if is_candidate and not (REFERENCE.match(value) or is_description(value)):
                start = offset + cell.index(value)
                yield start, start + len(value)
            offset += len(cell) + 1
        previous_cells = cells
