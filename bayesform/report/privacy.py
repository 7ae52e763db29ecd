"""Messages without the row labels that `format_rows` puts in them."""

import re

# A label can hold any punctuation, so nothing that follows one can be told from it.
ROW_LABELS = re.compile(
    r"(?:(?P<count>\d[\d,]* rows) \(|(?:(?<=\bin )|(?<=: )|(?<=\bof )|(?<=\bat ))row \S).*", re.DOTALL
)


def remove_row_labels(message: str) -> str:
    """The message up to its first row label, with the number of rows in its place."""
    return ROW_LABELS.sub(lambda match: f"{match['count'] or '1 row'}.", message)
