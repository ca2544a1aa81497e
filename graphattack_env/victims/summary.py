"""One line on which backend and which gradients a victim has, with the cause of any weakness."""

from graphattack_env.victims.backends.whole_model import WholeModel
from graphattack_env.victims.outputs import LABELS
from graphattack_env.victims.series.on_windows import OnWindows
from graphattack_env.victims.victim import Victim


def summary(victim: Victim, injects: bool = False) -> str:
    backend = victim.for_new_nodes if injects else victim.backend
    queries, gradients = f"queries run on {backend}", "true gradients"
    if isinstance(victim.backend, WholeModel):
        queries += f", because of {_obstacle(victim)}"
    elif isinstance(backend, WholeModel):
        queries += ", because only a local model has a faster way with new nodes"
    if victim.differentiable is None:
        whose = "no" if isinstance(victim.model.function, OnWindows) else "a surrogate's"
        gradients = f"{whose} gradients, because {_without_slopes(victim)}"
    return f"{victim.name}: {queries}; {gradients}"


def _obstacle(victim: Victim) -> str:
    tracer = victim.forms.tracer
    if isinstance(victim.model.function, OnWindows):
        return "an operation that torch.vmap cannot map"
    if tracer is None:
        return f"the defense {victim.defense}"
    if tracer.program is None:
        return str(tracer.refusal)
    return tracer.program.doubt or tracer.program.global_step or "a check that it failed"


def _without_slopes(victim: Victim) -> str:
    if victim.model.form.kind == LABELS:
        return "it returns labels"
    if isinstance(victim.model.function, OnWindows):
        return "autograd finds no finite slope for its matrix"
    tracer = victim.forms.tracer
    if tracer is not None and tracer.program_for(tracer.typical_case) is not None:
        return "no true slope passes through its operations"
    return f"of {_obstacle(victim)}"
