"""Keep the rows of several Dask collections together.

Dask's optimiser gives two selections from one frame a reading and a shuffle each, if that spares
them columns. Its shuffle on disk returns the rows of a key in any order, which no index shows.
"""

from typing import Any

from .._runtime.typing import Data


def select_all_columns(frame: Data) -> Data:
    """Dask then knows that all are needed, and does not narrow the frame for its other users.

    They are reversed, since it would drop a selection that changes nothing.
    """
    return frame[list(frame.columns[::-1])] if _has_order(frame) else frame


def restore_columns(partition: Data) -> Data:
    return partition.iloc[:, ::-1] if _has_order(partition) else partition


def _has_order(frame: Data) -> bool:
    return frame.ndim == 2 and frame.columns.is_unique


def _together(*frames: Data) -> tuple[Data, ...]:
    return frames


def _disk_shuffles(expression: Any) -> frozenset[Any]:
    return frozenset(e._name for e in expression.walk() if type(e).__name__ == "DiskShuffle")


def _cut_frames(frames: list[Data]) -> tuple[list[Any], set[frozenset[Any]]]:
    """As one expression, so that columns of one frame share its steps. Also each one's shuffles."""
    import dask.dataframe as dd

    options = {"enforce_metadata": False, "clear_divisions": True}
    # A full optimisation would merge files, and so change the numbers of the partitions.
    joint = dd.map_partitions(_together, *frames, meta=frames[0]._meta, **options).simplify()
    shuffles = set(map(_disk_shuffles, joint.expr.lower_completely().dependencies()))
    return joint.to_delayed(optimize_graph=False), shuffles


def _cut_array(array: Data) -> tuple[list[Any], frozenset[Any]]:
    from dask.utils import key_split

    whole_rows = array.rechunk({1: -1}, method="tasks") if array.ndim == 2 else array
    pieces = list(whole_rows.to_delayed().ravel())
    return pieces, frozenset(key for key in pieces[0].dask if key_split(key) == "zpartd")


def cut(frames: list[Data], arrays: list[Data]) -> list[list[Any]]:
    """Delayed partitions: of a tuple of the frames if there are any, and then of each array."""
    pieces, shuffles = _cut_frames(frames) if frames else ([], set())
    cuts = [pieces] if frames else []
    for pieces, own in map(_cut_array, arrays):
        cuts.append(pieces)
        shuffles.add(own)
    if len(shuffles - {frozenset()}) > 1:
        raise ValueError(
            "The arguments come from separate runs of a Dask shuffle, such as a merge or "
            "set_index, so their rows may not match. Pass columns of the shuffled frame itself, "
            "or call .persist() on it first."
        )
    return cuts
