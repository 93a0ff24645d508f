"""A recording's annotated events, from an Audacity label track or a table."""

from pathlib import Path

import numpy as np
import pandas as pd

from stetho.datasets.dataset import findings_in
from stetho.datasets.headers import with_units
from stetho.datasets.tables import Table, read_table, read_text, to_label, to_number
from stetho.errors import InputError

_FINDINGS = ["crackle", "wheeze"]
_SLACK_S = 0.005
"""A sound that only touches a breath is not in it."""
_COLUMNS = ["start", "end", "label"]
_ALIASES = {
    header: name
    for name, words in (("start", ["start", "onset"]), ("end", ["end", "offset", "stop"]))
    for header in (*words, *with_units(words, ["s", "sec", "seconds"]))
}


def read_events(path: Path) -> pd.DataFrame:
    """The columns of `Dataset.events`, but for `recording`. A `breath` has the sounds in it."""
    is_track = path.suffix.lower() == ".txt"
    table = _label_track(path) if is_track else read_table(path, _COLUMNS, _ALIASES)
    start, end = (table.column(name, to_number, required=True) for name in ("start", "end"))
    if (wrong := (end < start) | (start < 0)).any():
        raise table.error(wrong.idxmax(), "an event must start at 0 or later, and end after that.")
    # A point label marks a moment, about as long as a crackle.
    end = end.mask(end == start, start + 0.01)
    labels = table.column("label", to_label, required=True)
    findings = pd.DataFrame(map(findings_in, labels), labels.index, _FINDINGS, bool)
    events = findings.assign(start_s=start, end_s=end, label=labels, cycle=labels == "breath")
    for name in _FINDINGS:
        sounds = events[events[name]]
        begun = np.searchsorted(np.sort(sounds.start_s), events.end_s - _SLACK_S)
        ended = np.searchsorted(np.sort(sounds.end_s), events.start_s + _SLACK_S, "right")
        events[name] |= events.cycle & (begun > ended)
    # These are in the tracks that `stetho analyze` writes, which users correct.
    return events[~labels.astype(str).str.startswith("spoiled:")]


def _label_track(path: Path) -> Table:
    rows = {}
    for number, line in enumerate(read_text(path).splitlines(), start=1):
        # After a backslash, Audacity writes the frequencies of a spectral selection.
        if not line.strip() or line.startswith("\\"):
            continue
        if len(cells := line.split(maxsplit=2)) < 2:
            raise InputError(
                f"{path}, row {number}: expected start, end and label, as Audacity exports them."
            )
        rows[number] = [cell.strip().strip('"') for cell in (*cells, "")[:3]]
    return Table(path, pd.DataFrame(list(rows.values()), list(rows), _COLUMNS, dtype=object))
