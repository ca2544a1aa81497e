"""PyG's `coalesce`, which `to_undirected` and its sparse matrices rest on.

It writes a key for each edge behind a leading -1, sorts the keys, and keeps each edge whose key is
greater than the one before.
"""

from dataclasses import replace

from graphattack_env.victims.tracing.call import Call
from graphattack_env.victims.tracing.operation import apply, aten, of_reverse_arcs
from graphattack_env.victims.tracing.roles import NotUnderstood, Padded, Previous, Role
from graphattack_env.victims.tracing.scene import Meaning
from graphattack_env.victims.tracing.values import Space, Value, fill, truth

KEYS = (Meaning.ENTRY, Meaning.TRANSPOSED_ENTRY, Meaning.DIAGONAL_ENTRY)


def padded(call: Call) -> list[Role] | None:
    """`keys[1:] = rows`."""
    if call.name != "slice_scatter" or call.result.ndim != 1 or call["start"] != 1:
        return None
    keys, role = call.rowed(call["src"]), call.role(call["self"])
    if keys is None or keys.rows.is_fixed or keys.rows.count + 1 != len(call.result):
        return None
    is_led = (role is None or isinstance(role, Padded)) and call.result[0] == -1
    return [Padded(keys)] if is_led else None


def unpadded(call: Call) -> list[Role] | None:
    """`keys[1:]` and `keys[:-1]`."""
    role = call.role(call["self"])
    if call.name != "slice" or not isinstance(role, Padded) or call["step"] != 1:
        return None
    if call["start"] == 1 and call["end"] > 2**62:
        return [role.keys]
    return [Previous(role.keys)] if not call["start"] and call["end"] == -1 else None


def firsts(call: Call) -> list[Role] | None:
    """`keys[1:] > keys[:-1]`. Of equal edges, this keeps that of the earliest part."""
    previous = call.role(call["other"])
    if call.name != "gt" or not isinstance(previous, Previous):
        return None
    if call.scene.has_repeats:
        raise NotUnderstood("merging repeated edges")
    keys = previous.keys
    meanings = [call.scene.meaning(value) for value in keys.values]
    is_sorted = keys.rows.order[1:] == ((*keys.values, False),)
    if call.role(call["self"]) != keys or not is_sorted or any(m not in KEYS for m in meanings):
        return None
    masks, earlier = [], dict[Space, Value]()
    for part, meaning in zip(keys.rows.parts, meanings, strict=True):
        turned = of_reverse_arcs if meaning == Meaning.TRANSPOSED_ENTRY else lambda value: value
        kept = turned(part.kept or truth(part.space, call.result))
        taken = earlier.get(part.space, fill(part.space, False, kept.example))
        masks.append(turned(apply(aten.logical_not.default, taken)))
        earlier[part.space] = apply(aten.logical_or.default, taken, kept)
    return [replace(keys, values=tuple(masks))]
