"""From the rows of a recordings table to what can be opened."""

import pandas as pd

from stetho.audio.take import Take


def takes_of(recordings: pd.DataFrame) -> list[Take]:
    """A row whose files are channels lists them all in `channel_paths`."""
    columns = recordings.reindex(columns=["path", "channel_paths", "flow", "flow_rate"])
    return [
        Take(
            paths if isinstance(paths, tuple) else (path,),
            flow if isinstance(flow, str) else "",
            0 if pd.isna(rate) else rate,
        )
        for path, paths, flow, rate in columns.itertuples(index=False)
    ]
