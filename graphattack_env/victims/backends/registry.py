"""The backends that are faster than the plain model, fastest first. A new one is a line here."""

from graphattack_env.victims.backends.backend import Backend
from graphattack_env.victims.backends.batched import Batched
from graphattack_env.victims.backends.compiled_forecaster import CompiledForecaster
from graphattack_env.victims.backends.compiled_history import CompiledHistory
from graphattack_env.victims.backends.compiled_network import CompiledNetwork
from graphattack_env.victims.backends.replayed import Replayed, ReplayedBatches
from graphattack_env.victims.backends.spliced import Spliced
from graphattack_env.victims.backends.spliced_pairs import SplicedPairs
from graphattack_env.victims.backends.windows import Incremental, Stacked

FAST_BACKENDS: tuple[type[Backend], ...] = (
    CompiledNetwork,
    CompiledHistory,
    Spliced,
    SplicedPairs,
    Replayed,
    ReplayedBatches,
    Batched,
    CompiledForecaster,
    Incremental,
    Stacked,
)
