"""A pass over Dask partitions as a graph of as few tasks as it can be.

Each task costs the scheduler about as much as summing 10^5 rows does, and a fit makes many passes.
"""

import uuid
from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any

Graph = dict[Any, Any]

_MERGED_AT_ONCE = 12


def _fuse_inputs(graph: Graph, outputs: list[Any]) -> Graph:
    """Give each output the chains of tasks that only it needs, such as reading its own file.

    Only its direct inputs may join several chains, so that no reduction loses its parallelism.
    """
    from dask.optimization import cull
    from dask.task_spec import GraphNode, Task

    graph, needs = cull(graph, outputs)
    n_users = Counter(key for keys in needs.values() for key in keys)

    def can_move(key: Any, output: Any) -> bool:
        # What follows a shuffle's barrier has to run on a certain worker.
        is_held = any(getattr(graph.get(own), "block_fusion", False) for own in (key, *needs[key]))
        is_link = len(needs[key]) <= 1 or key in needs[output]
        return isinstance(graph[key], GraphNode) and is_link and not is_held

    for output in outputs:
        chains, n_own_users = [output], Counter[Any]()
        for user in chains:
            n_own_users.update(needs[user])
            own = [key for key in needs[user] if n_own_users[key] == n_users[key]]
            chains += [key for key in own if can_move(key, output)]
        graph[output] = Task.fuse(*map(graph.pop, chains), key=output)
    return graph


def run_pass(
    graph: Graph,
    inputs: Mapping[int, list[Any]],
    task: Callable[[int, list[Any]], Any],
    is_large: bool,
    merge: Callable[..., Any] | None = None,
) -> list[Any]:
    """`task(number, values)` for each list of delayed `inputs`, which `graph` computes.

    With `merge`, neighbouring results are merged on the workers until few are left.
    """
    from dask.base import get_scheduler
    from dask.task_spec import DataNode, List, Task, TaskRef

    token = uuid.uuid4().hex
    held = DataNode(f"codanb-options-{token}", task)
    graph, own = graph | {held.key: held}, TaskRef(held.key) if is_large else task

    def add(key: Any, *call: Any) -> Any:
        graph[key] = Task(key, *call)
        return key

    keys = [
        add((f"codanb-{token}", number), call, own, number, List(*(TaskRef(v.key) for v in values)))
        for number, values in inputs.items()
    ]
    graph = _fuse_inputs(graph, keys)
    while merge is not None and len(keys) > _MERGED_AT_ONCE:
        keys = [
            add(
                (f"codanb-merge-{token}", len(keys), i),
                merge,
                *map(TaskRef, keys[i : i + _MERGED_AT_ONCE]),
            )
            for i in range(0, len(keys), _MERGED_AT_ONCE)
        ]
    return list(get_scheduler(collections=next(iter(inputs.values())))(graph, keys))


def call(task: Callable[..., Any], *arguments: Any) -> Any:
    return task(*arguments)
