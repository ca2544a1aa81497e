"""Running a model once while its operations are followed."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor
from torch_geometric import backend

from graphattack_env.core.graph import Graph
from graphattack_env.core.subgraph import Subgraph
from graphattack_env.victims.calling import Inputs, as_snapshots
from graphattack_env.victims.guard import inference
from graphattack_env.victims.model import Model
from graphattack_env.victims.outputs import LABELS
from graphattack_env.victims.tracing.call import Call
from graphattack_env.victims.tracing.frame import Nodes
from graphattack_env.victims.tracing.lookout import Lookout
from graphattack_env.victims.tracing.operation import (
    Layout,
    apply,
    aten,
    cast,
    name_of,
    operand,
    shaped,
)
from graphattack_env.victims.tracing.program import Program
from graphattack_env.victims.tracing.recorder import Recorder
from graphattack_env.victims.tracing.roles import NotUnderstood, Part, Rowed, Rows, Whole
from graphattack_env.victims.tracing.scene import Scene
from graphattack_env.victims.tracing.values import (
    By,
    Features,
    Given,
    GraphNumbers,
    Pairs,
    SnapshotNumbers,
    Space,
    Value,
    example_like,
    gather,
)

MOST_LOOPS = 4
TIE = 1e-4  # relative to the size of the scores


def record(model: Model, graph: Graph, subgraph: Subgraph, varies_x: bool) -> Program:
    """With `varies_x` the features are no constant. Several graphs are followed as a batch.

    The program holds for edits of `graph`, of which the subgraph is a sample.
    """
    inputs, nodes = model.inputs(subgraph, may_share=True), len(subgraph.nodes)
    if nodes < 2 or inputs.edge_index.shape[1] < 2:
        raise NotUnderstood("a graph without edges")
    batch = inputs.batch if subgraph.num_predictions > 1 else None
    has_repeats = not graph.is_plain and len(graph.paired.arcs) > 2 * graph.num_edges
    recorder = Recorder(Scene(Nodes(None, nodes, graphs=batch), inputs.x.device, has_repeats))
    if graph.is_simple:
        _assign_edges(recorder, inputs.edge_index, Part(Space.ARCS))
    else:
        _assign_given_edges(recorder, inputs, loops=len(graph.paired.loops))
    if inputs.pairs is not None:
        pairs = Pairs(Space.PAIRS, example_like([1, 2], inputs.pairs))
        of_pairs = Rows.all_of(Space.PAIRS, subgraph.num_predictions)
        recorder.assign(inputs.pairs, Rowed((pairs,), of_pairs, Layout(1)))
    of_nodes = Rows.all_of(Space.NODES, nodes)
    if varies_x:
        features = Features(Space.NODES, example_like([1, *inputs.x.shape[1:]], inputs.x))
        recorder.assign(inputs.x, Rowed((features,), of_nodes))
    if batch is not None:
        recorder.assign(batch, Rowed((GraphNumbers(Space.NODES, batch[:1]),), of_nodes))
    return _program(
        model, recorder, lambda: model.convention.call(model.function, inputs), subgraph
    )


def record_history(model: Model, subgraph: Subgraph) -> Program:
    """Each snapshot is a mask over the arcs of all."""
    inputs = model.inputs(subgraph)
    xs, edge_indices = as_snapshots(inputs)
    recorder = Recorder(Scene(Nodes(None, len(xs[0])), inputs.x.device))
    numbers = SnapshotNumbers(Space.ARCS, example_like([1], inputs.edge_index))
    for number, edges in enumerate(edge_indices):
        _assign_edges(recorder, edges, Part(Space.ARCS, apply(aten.eq.Scalar, numbers, number)))
    program = _program(
        model, recorder, lambda: model.function(xs, edge_indices, inputs.pairs), subgraph
    )
    return replace(program, snapshots=len(xs))


def _assign_edges(recorder: Recorder, edge_index: Tensor, part: Part) -> None:
    ids, count = recorder.scene.ids, edge_index.shape[1]
    ends = apply(aten.stack.default, [gather(ids, By.SOURCE), gather(ids, By.SINK)], 1)
    recorder.assign(edge_index, Rowed((ends,), Rows((part,), (count,), count), Layout(1)))


def _assign_given_edges(recorder: Recorder, inputs: Inputs, loops: int) -> None:
    """Some of the slots, shuffled among up to so many `loops` at each node."""
    if loops > MOST_LOOPS:
        raise NotUnderstood(f"a node with over {MOST_LOOPS} loops")
    ids, count = recorder.scene.ids, inputs.edge_index.shape[1]

    def given(name: str | None, like: Tensor) -> tuple[Value, ...]:
        example = example_like([1, *like.shape[1:]], like)
        of_loops = (Given(Space.NODES, example, name=name, copy=copy) for copy in range(loops))
        return Given(Space.ARCS, example, name=name), *of_loops

    masks = given(None, inputs.edge_index.new_zeros(1, dtype=torch.bool))
    parts = tuple(Part(mask.space, mask) for mask in masks)
    rows = Rows(parts, None, count, ("as given",)) if loops else Rows(parts, (count,), count)
    ends = [[gather(ids, By.SOURCE), gather(ids, By.SINK)], *[[ids, ids]] * loops]
    stacked = tuple(apply(aten.stack.default, pair, 1) for pair in ends)
    recorder.assign(inputs.edge_index, Rowed(stacked, rows, Layout(1)))
    for name, tensor in inputs.values.items():
        recorder.assign(tensor, Rowed(given(name, tensor), rows))


def _program(
    model: Model, recorder: Recorder, run: Callable[[], Any], subgraph: Subgraph
) -> Program:
    with (
        inference(list(model.modules)),
        _without_heuristics(),
        _without_cudnn(),
        torch.no_grad(),
        Lookout(recorder) as lookout,
        recorder,
    ):
        returned = run()
    if recorder.refusal is not None:
        raise recorder.refusal
    scores, scene = (
        returned if model.form.part is None else returned[model.form.part],
        recorder.scene,
    )
    output = _output(recorder, scores, subgraph.num_predictions)
    return Program(
        _without_close_calls(output) if model.form.kind == LABELS else output,
        tuple(scene.guards),
        tuple(recorder.scatters),
        scene.nodes.size,
        lookout.counts_edges,
        next(iter(scene.doubts), None),
    )


@contextmanager
def _without_heuristics() -> Iterator[None]:
    """PyG's relational layers count the edges of each type, only to choose between two kernels."""
    setting, backend.use_segment_matmul = backend.use_segment_matmul, False
    try:
        yield
    finally:
        backend.use_segment_matmul = setting


@contextmanager
def _without_cudnn() -> Iterator[None]:
    """Its recurrent layers are one opaque operation, which has no derivative in eval mode."""
    setting, torch.backends.cudnn.enabled = torch.backends.cudnn.enabled, False
    try:
        yield
    finally:
        torch.backends.cudnn.enabled = setting


def _output(recorder: Recorder, scores: Tensor, rows: int) -> Value:
    role = recorder.role(scores)
    if not isinstance(role, Rowed | Whole):
        raise NotUnderstood("an output that torch does not make from the edges")
    is_of_pairs = isinstance(role, Rowed) and role.rows == Rows.all_of(Space.PAIRS, rows)
    if isinstance(role, Rowed) and (role.rows.is_fixed or is_of_pairs) and role.rows.count == rows:
        return shaped(role.values[0], (role.values[0].width,))
    call = Call(aten.reshape.default, {}, scores, recorder.scene, recorder.role)
    return apply(aten.reshape.default, call.whole(scores), [rows, -1])


def _without_close_calls(labels: Value) -> Value:
    """NaN in place of a label that rounding might change, so that the plain model decides it."""
    decision = labels
    while name_of(decision) in ("_to_copy", "reshape"):
        decision = decision.inputs[0]
    scores = operand(decision, "self") if name_of(decision) else None
    if scores is None or not scores.example.is_floating_point():
        return labels
    if name_of(decision) in ("argmax", "max") and scores.example.ndim == 2:
        peak = apply(aten.amax.default, scores, [1], True)
    elif name_of(decision) in ("ge", "gt", "le", "lt") and scores.example.shape[1:] in ((), (1,)):
        scores, peak = apply(aten.reshape.default, scores, [-1, 1]), operand(decision, "other")
    else:
        raise NotUnderstood(f"labels that are decided by {name_of(decision)}")
    size = apply(aten.amax.default, apply(aten.abs.default, scores), [1], True)
    size = size if scores.example.shape[1] > 1 else apply(aten.clamp.default, size, 1)
    gaps = apply(aten.abs.default, apply(aten.sub.Tensor, scores, peak))
    is_close = apply(aten.le.Tensor, gaps, apply(aten.mul.Scalar, size, TIE))
    rivals = apply(aten.sum.dim_IntList, is_close, [1], True)
    is_unsure = apply(aten.gt.Scalar, rivals, int(scores.example.shape[1] > 1))
    return apply(aten.masked_fill.Scalar, cast(labels, torch.float32), is_unsure, torch.nan)
