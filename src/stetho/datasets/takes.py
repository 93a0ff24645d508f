"""From the rows of a recordings table to what can be opened."""

import pandas as pd

from stetho.audio.take import Take

PATHS, CONTENT = "Paths", "Content"
"""For a row whose files are channels: all of them, and a hash of all. No manifest has capitals."""


def takes_of(recordings: pd.DataFrame) -> list[Take]:
    columns = recordings.reindex(columns=["path", PATHS, "flow", "flow_rate"])
    return [
        Take(
            tuple(paths) if pd.api.types.is_list_like(paths) else (path,),
            flow if isinstance(flow, str) else "",
            0 if pd.isna(rate) else rate,
        )
        for path, paths, flow, rate in columns.itertuples(index=False)
    ]
