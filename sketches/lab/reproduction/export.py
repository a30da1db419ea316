"""Runs inside the kernel: serializes what the recorder collected during one cell."""

import base64
import io
import json
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import pandas as pd
from IPython.core.interactiveshell import InteractiveShell
from IPython.display import publish_display_data

from .. import recorder
from ..figures.style import Figure

MIME_TYPE = "text/vnd.sketches.entries"
_exported_names: WeakKeyDictionary[Figure, set[str | None]] = WeakKeyDictionary()


def configure_kernel(seed: int | None) -> None:
    """Start recording. Displaying a `Figure` then records it, so that one without a name is exported too."""
    recorder.start_recording(seed)
    formatters: Any = InteractiveShell.instance().display_formatter
    formatters.ipython_display_formatter.for_type(Figure, partial(recorder.record, "figure"))


def _escape_formula(cell: Any) -> Any:
    """Quote text that a spreadsheet would evaluate."""
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")) else cell


def format_csv(table: pd.DataFrame) -> str:
    """Format a table as CSV, with its index unless that is only row numbers."""
    table = pd.DataFrame(table)
    has_row_numbers = table.index.names == [None] and pd.api.types.is_integer_dtype(table.index)
    table = table.reset_index(drop=has_row_numbers, allow_duplicates=True)
    csv: str = table.map(_escape_formula).rename(columns=_escape_formula).to_csv(index=False, lineterminator="\n")
    return csv


def _encode_image(figure: Figure, image_format: str) -> str:
    image = io.BytesIO()
    figure.savefig(image, format=image_format, dpi=200)
    return base64.b64encode(image.getvalue()).decode()


def _encode_images(figure: Figure) -> dict[str, str]:
    """The PDF reuses the layout of the PNG, which saves a quarter of the time."""
    png, engine = _encode_image(figure, "png"), figure.get_layout_engine()
    figure.set_layout_engine(None)
    try:
        return {"png": png, "pdf": _encode_image(figure, "pdf")}
    finally:
        figure.set_layout_engine(engine)


def _serialize_entry(kind: recorder.EntryKind, value: Any) -> Any:
    match kind:
        case "figure":
            text = {"name": value.name, "title": value.title, "caption": value.caption}
            return text | _encode_images(value) | {"csv": format_csv(value.numbers)}
        case "study":
            grid = {name: value[name].drop_duplicates().tolist() for name in value.grid}
            interruptions = [f"interrupted a study: {text}" for text in value.list_interruptions()]
            violations = [f"broke a guarantee {text}" for text in value.broken_guarantees()]
            return {"parameters": value.attrs | {"grid": grid}, "failures": interruptions + violations}
        case "audit":
            return {"passed": value.passed, "summary": repr(value), "checks": value.table.to_dict("records")}
        case "comparison":
            return value.reset_index().to_dict("records")
        case "seed":
            return value


def publish_entries() -> None:
    """Publish the new entries as one display output. A figure is exported once for each name, however often shown."""
    serialized = []
    for kind, value in recorder.drain_entries():
        if kind == "figure":
            if value.name in (names := _exported_names.setdefault(value, set())):
                continue
            names.add(value.name)
        serialized.append((kind, _serialize_entry(kind, value)))
    publish_display_data({MIME_TYPE: json.dumps(serialized, default=str)})
