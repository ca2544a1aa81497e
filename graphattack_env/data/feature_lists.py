"""Binary features from JSON such as `{"node id": [3, 17]}`, which lists the ones."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import scipy.sparse as sp

from graphattack_env.data.text import read_bytes, shortened


def read_feature_lists(path: Path, ids: Sequence[str]) -> sp.csr_array:
    data = read_bytes(path)
    try:
        lists = json.loads(data)
        ones = [np.array(lists[name], ndmin=1) for name in ids]
        columns = np.concatenate([row for row in ones if row.size])
    except KeyError as error:
        raise ValueError(f"{path} has no features for node {shortened(error, 40)}") from None
    except (ValueError, TypeError, RecursionError) as error:
        raise ValueError(f"{path} must map each node id to a list of indices: {error}") from None
    if columns.dtype.kind != "i" or columns.ndim != 1 or columns.min() < 0:
        raise ValueError(f"{path} must list the indices of each node's features, from 0")
    rows = np.repeat(np.arange(len(ids)), [row.size for row in ones])
    shape = (len(ids), int(columns.max()) + 1)
    is_set = np.ones(len(rows), bool)  # truth values, so that an index listed twice is still a 1
    return sp.csr_array((is_set, (rows, columns)), shape=shape).astype(np.float32)
