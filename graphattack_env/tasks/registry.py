"""The tasks that have names. A new one is a file and a line here."""

from graphattack_env.tasks.all_nodes import AllNodesTask
from graphattack_env.tasks.future_link import FutureLinkTask
from graphattack_env.tasks.graph import GraphTask
from graphattack_env.tasks.node import NodeTask
from graphattack_env.tasks.series import AlarmTask, ForecastTask, VariableTask
from graphattack_env.tasks.static_link import StaticLinkTask
from graphattack_env.tasks.task import Task

MEMBERS: tuple[type[Task], ...] = (
    NodeTask,
    GraphTask,
    AllNodesTask,
    FutureLinkTask,
    StaticLinkTask,
    ForecastTask,
    VariableTask,
    AlarmTask,
)
TASKS = {task.name: task for task in MEMBERS}
