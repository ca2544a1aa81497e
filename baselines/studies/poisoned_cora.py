"""The graphs that Jin et al. (2020) poisoned with Metattack, as a data set and as attacks.

It needs the folder `poisoned-cora` in GRAPHATTACK_DATA, with `cora.npz` from Nettack and
`cora_prognn_splits.json` and `cora_meta_adj_*.npz` from Pro-GNN.
"""

import json
import os
from pathlib import Path

import numpy as np
import scipy.sparse as sp
import torch
from torch_geometric.data import Data

import graphattack_env as ga
from graphattack_env.attacks.function import CaseView
from graphattack_env.moves.move import Edit

FOLDER = Path(os.environ["GRAPHATTACK_DATA"], "poisoned-cora")


def clean() -> Data:
    """Cora's largest component, with the published split."""
    data = ga.to_pyg(ga.load_dataset(FOLDER / "cora.npz", largest_component=True))
    split = json.loads((FOLDER / "cora_prognn_splits.json").read_text())
    for name in ("train", "val", "test"):
        data[f"{name}_mask"] = torch.tensor(np.isin(range(data.num_nodes), split[f"idx_{name}"]))
    return data


def _published(case: CaseView, share: float) -> list[Edit]:
    before = {(u, v) for u, v in case.to_pyg().edge_index.T.tolist() if u < v}
    poisoned = sp.triu(sp.load_npz(FOLDER / f"cora_meta_adj_{share}.npz"), 1)
    after = set(map(tuple, np.column_stack(poisoned.nonzero()).tolist()))
    return [("add" if pair in after else "remove", *pair) for pair in sorted(before ^ after)]


def meta_5(case: CaseView) -> list[Edit]:
    return _published(case, 0.05)


def meta_15(case: CaseView) -> list[Edit]:
    return _published(case, 0.15)


def meta_25(case: CaseView) -> list[Edit]:
    return _published(case, 0.25)
