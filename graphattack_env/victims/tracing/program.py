"""One pass of a model, recorded, and what that shows about it."""

from dataclasses import dataclass
from functools import cached_property

from graphattack_env.core.storage import content_hash
from graphattack_env.victims.tracing.relaxed import relaxed
from graphattack_env.victims.tracing.roles import Role
from graphattack_env.victims.tracing.scene import Guard
from graphattack_env.victims.tracing.simplify import simplified, with_tables
from graphattack_env.victims.tracing.values import (
    STATIC,
    Apply,
    Constant,
    Space,
    Value,
    digest_of,
    in_order,
)


@dataclass(frozen=True, eq=False)
class Program:
    recorded: Value  # the model's output as it was made, with a row for each prediction
    recorded_guards: tuple[Guard, ...]
    scatters: tuple[Role | None, ...]  # the result of each, in the model's order
    nodes: int
    counts_edges: bool  # the user's own code asks how many edges there are
    doubt: str | None  # why it may hold for the recorded graph alone
    snapshots: int = 1

    @property
    def key(self) -> str:
        """Equal for two passes that did the same with their edges."""
        guards = [(guard.value.key, digest_of(guard.peak)) for guard in self.recorded_guards]
        return content_hash(self.recorded.key, guards)

    def ready(self, values: list[Value]) -> list[Value]:
        """Some recorded values in the form in which they are run."""
        return with_tables(simplified(values), self.nodes, self._tables)

    @cached_property
    def _tables(self) -> dict[Value, Value]:
        return {}

    @cached_property
    def output(self) -> Value:
        return self.ready([self.recorded])[0]

    @cached_property
    def guards(self) -> list[Guard]:
        guards = {(g.value, digest_of(g.peak)): g for g in self.recorded_guards}.values()
        ready = (guard._replace(value=self.ready([guard.value])[0]) for guard in guards)
        return [guard for guard in ready if guard.value.reach != STATIC]

    def relaxed(self, tops_up: bool) -> Value:
        if tops_up not in self._relaxed:
            self._relaxed[tops_up] = self.ready([relaxed(self.recorded, tops_up)])[0]
        return self._relaxed[tops_up]

    @cached_property
    def _relaxed(self) -> dict[bool, Value]:
        return {}

    @cached_property
    def steps(self) -> list[Value]:
        return in_order([self.output, *(guard.value for guard in self.guards)])

    @cached_property
    def global_step(self) -> str | None:
        """The first operation through which an edit can reach any node, if there is one."""
        found = [v for v in self.steps if v.space == Space.WHOLE and not isinstance(v, Constant)]
        origins = (value.origin for value in found if isinstance(value, Apply) and value.origin)
        return next(origins, "an operation on the whole graph") if found else None
