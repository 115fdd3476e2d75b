"""Keep the rows of several Dask collections together.

Dask's optimiser gives two selections from one frame a reading and a shuffle each, if that spares
them columns. Its shuffle on disk returns the rows of a key in any order, which no index shows.
"""

from typing import Any

from .._runtime.typing import Data


def _steps(expression: Any, kind: str) -> frozenset[Any]:
    """The names of the steps of that class, which Dask does not export."""
    return frozenset(e._name for e in expression.walk() if type(e).__name__ == kind)


def _reverses(frame: Data) -> bool:
    """Not if it is a selection already, or if its names cannot select, as True and False do not."""
    if frame.ndim == 1 or not frame.columns.is_unique or frame.columns.inferred_type == "boolean":
        return False
    step = frame.expr
    return type(step).__name__ != "Projection" or step.columns == step.frame.columns


def _on_partitions(*arguments: Any, reversals: list[bool], partition_info: Any = None) -> Data:
    *frames, task = arguments
    pairs = zip(frames, reversals, strict=True)
    return task(partition_info["number"], [f.iloc[:, ::-1] if back else f for f, back in pairs])


def map_frames(task: Any, frames: list[Data], example: Data) -> Data:
    """`task(number, partitions)` as a step of the frames' own expression.

    Dask narrows a frame for its other users unless it sees a selection of all columns. These are
    selected in reverse, since it drops a selection that changes nothing.
    """
    import dask.dataframe as dd

    reversals = [*map(_reverses, frames)]
    given = [
        f[list(f.columns[::-1])] if back else f for f, back in zip(frames, reversals, strict=True)
    ]
    options = {"meta": example, "enforce_metadata": False, "reversals": reversals}
    return dd.map_partitions(_on_partitions, *given, task, **options)


def _together(*frames: Data) -> tuple[Data, ...]:
    return frames


def _cut_frames(frames: list[Data]) -> tuple[list[Any], set[frozenset[Any]]]:
    """As one expression, so that columns of one frame share its steps. Also each one's shuffles."""
    import dask.dataframe as dd

    options = {"enforce_metadata": False, "clear_divisions": True}
    joint = dd.map_partitions(_together, *frames, meta=frames[0]._meta, **options)
    # A full optimisation would merge files, and so change the numbers of the partitions.
    if not _steps(joint.expr, "Categorize"):  # Dask fails to narrow that for two selections
        joint = joint.simplify()
    shuffles = {_steps(own, "DiskShuffle") for own in joint.expr.lower_completely().dependencies()}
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
