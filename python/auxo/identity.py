"""Who is who: ids that hold several people, and people who have several ids."""

import pandas as pd


def matched_ids(ids: pd.Index, known: pd.Index, where: str) -> str:
    """A sentence on how many of the ids are among the known ones, which are those of `where`."""
    return f"Ids that match one in {where}: {ids.isin(known).sum():,} of {len(ids):,}."
