"""Tables that are safe to open in a spreadsheet."""

from pathlib import Path

import pandas as pd

from common.files import replacing


def write_table(path: Path, table: pd.DataFrame) -> None:
    """Writes a CSV whole or not at all. Text that a spreadsheet would run as a formula gets a leading apostrophe."""

    def as_text(value: object) -> object:
        return f"'{value}" if isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r")) else value

    safe = table.apply(lambda column: column if pd.api.types.is_numeric_dtype(column) else column.map(as_text))
    with replacing(path) as scratch:
        safe.rename(columns=as_text).to_csv(scratch, index=False)
