"""Running a model once while its operations are followed."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from graphattack_env.core.subgraph import Subgraph
from graphattack_env.victims.calling import as_snapshots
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
    GraphNumbers,
    SnapshotNumbers,
    Space,
    Value,
    example_like,
    gather,
)

TIE = 1e-4  # relative to the size of the scores


def record(model: Model, subgraph: Subgraph, varies_x: bool) -> Program:
    """With `varies_x` the features are no constant. Several graphs are followed as a batch."""
    inputs, nodes = model.inputs(subgraph, may_share=True), len(subgraph.nodes)
    if nodes < 2 or inputs.edge_index.shape[1] < 2:
        raise NotUnderstood("a graph without edges")
    batch = inputs.batch if subgraph.num_predictions > 1 else None
    recorder = Recorder(Scene(Nodes(None, nodes, graphs=batch), inputs.x.device))
    _assign_edges(recorder, inputs.edge_index, Part(Space.ARCS))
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


def _program(
    model: Model, recorder: Recorder, run: Callable[[], Any], subgraph: Subgraph
) -> Program:
    with inference(list(model.modules)), torch.no_grad(), Lookout(recorder) as lookout, recorder:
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


def _output(recorder: Recorder, scores: Tensor, rows: int) -> Value:
    role = recorder.role(scores)
    if not isinstance(role, Rowed | Whole):
        raise NotUnderstood("an output that torch does not make from the edges")
    if isinstance(role, Rowed) and role.rows.is_fixed and role.rows.count == rows:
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
