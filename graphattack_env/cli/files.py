"""The flags for reading a graph from files."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

RENAMED = {"split_column": "split", "shares": "split", "window_steps": "window"}
SERIES_OPTIONS = {"graph", "acyclic", "samples", "window", "horizon", "cases"}


@dataclass(frozen=True)
class Files:
    """How to read a graph from files."""

    nodes: Path | None = None
    """A node table to go with an edge table."""
    id: str | None = None
    """The node table's column of ids."""
    label: tuple[str, ...] | None = None
    """The column or node attribute that holds the labels. Several columns are several labels."""
    label_kind: Literal["classes", "multi-label", "values"] | None = None
    """What the labels are, where that is not evident."""
    missing_label: str | None = None
    """The text, such as NA, that stands for no label. A blank always does."""
    split_column: str | None = None
    """The column or node attribute that says train, val or test."""
    features: tuple[str, ...] | None = None
    """The columns or node attributes to use as features. Default: the other numeric columns."""
    feature_file: Path | None = None
    """JSON that lists the indices of each node's binary features."""
    source: str | None = None
    """The edge table's column for one end of an edge."""
    target: str | None = None
    """The edge table's column for the other end."""
    weight: str | None = None
    """The column or edge attribute that holds the weights. Default: weight."""
    edge_features: tuple[str, ...] | None = None
    """The columns or edge attributes that make up edge_attr."""
    node_types: tuple[str, ...] | None = None
    """For pictures: the names of the features' first one-hot columns."""
    edge_types: tuple[str, ...] | None = None
    """For pictures: the names of the edge attributes' first one-hot columns."""
    header: bool | None = None
    """Whether the edge table starts with a header, where that is not evident."""
    matrix: bool | None = None
    """Whether the table is an adjacency matrix, where that is not evident."""
    bipartite: bool | None = None
    """Whether the two ends of an edge are two kinds of node, each with its own ids."""
    encoding: str | None = None
    """The encoding of the text, such as cp1250, where the guess is wrong."""
    separator: str | None = None
    """The character between cells, where that is not evident. A space means any whitespace."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark, where a number such as 1.000 can be read two ways."""
    use_node_attr: bool = False
    """For a TU set: put the node attributes before the one-hot node labels."""
    use_edge_attr: bool = False
    """For a TU set: put the edge attributes before the one-hot edge labels."""
    classes: int | None = None
    """Confirms that the labels really have this many classes."""
    simplify: bool = False
    """Drop loops, repeats, weights, edge attributes and, without --directed, directions."""
    draw_split: bool = False
    """Your model was trained on the split that ga.load_dataset draws for data without one."""
    largest_component: bool = False
    """Keep only the largest connected component."""
    time: str | None = None
    """For links over time, or a series: the column of times."""
    time_format: str | None = None
    """For that column: day-first, month-first, s, ms, us, ns, D, or a format for strptime."""
    period: str | None = None
    """For links over time: the length of a snapshot, in seconds or such as 14D or 1M."""
    history: int | None = None
    """For links over time: how many snapshots a prediction sees."""
    graph: Path | None = None
    """For a series: the matrix that your own model has learnt."""
    acyclic: bool = False
    """For a series: flips must keep that graph a DAG."""
    samples: bool = False
    """For a series: the rows are unrelated samples, and not steps in time."""
    window_steps: int | None = None
    """For a series: how many steps a model sees."""
    horizon: int | None = None
    """For a series: how many steps ahead the attacked forecast is."""
    shares: tuple[float, float, float] | None = None
    """For a series: the shares of the rows to train, validate and test on."""
    cases: int | None = None
    """For a series: the most test cases."""

    def options(self) -> dict[str, Any]:
        """Those that are set, under the names that the loaders take."""
        defaults = vars(Files())
        options = {name: value for name, value in vars(self).items() if value != defaults[name]}
        options = {RENAMED.get(name, name): value for name, value in options.items()}
        if len(self.label or ()) == 1:
            options["label"] = options["label"][0]
        return options
