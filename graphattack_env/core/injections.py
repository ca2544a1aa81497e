"""New nodes as flips. Each of their edges is one flip that also says all about its node.

A new node is an *account*, and an edge's flip is `(partner, account, kind)`. In a graph of n nodes,
account `copy * n + source` has the features of the node `source`, and `copy` tells apart several
with one source. The kind is `INJECT`, or `LABELLED + c` for an account with the training label c.

A negative account -1 - k is *blank* number k. Its features are zero but for its `VALUE` flips,
`(k * columns + column, the bits of a float32, VALUE)`, which cost nothing of a budget.
"""

from dataclasses import dataclass

import numpy as np

from graphattack_env.core.features import Features, is_sparse, stacked
from graphattack_env.core.flips import (
    INJECT,
    KIND,
    LABELLED,
    VALUE,
    WIDTH,
    flips_of_kind,
    is_injection,
    is_value,
)

PARTNER, ACCOUNT = 0, 1  # columns of a flip
NO_LABEL = INJECT - LABELLED
NO_SOURCE = -1


@dataclass(frozen=True)
class NewNodes:
    """The accounts in some flips, in the order of their first edges."""

    accounts: np.ndarray
    sources: np.ndarray  # or NO_SOURCE
    labels: np.ndarray  # or NO_LABEL
    owners: np.ndarray  # for each edge, the place of its account among these
    partners: np.ndarray  # and its old node

    @classmethod
    def of(cls, flips: np.ndarray, nodes: int) -> "NewNodes":
        edges = flips[is_injection(flips)].astype(np.int64)
        distinct, firsts, places = np.unique(
            edges[:, ACCOUNT], return_index=True, return_inverse=True
        )
        order = np.argsort(firsts)
        accounts = distinct[order]
        return cls(
            accounts=accounts,
            sources=np.where(accounts >= 0, accounts % nodes, NO_SOURCE),
            labels=edges[firsts[order], KIND] - LABELLED,
            owners=np.argsort(order)[places],
            partners=edges[:, PARTNER],
        )

    def __len__(self) -> int:
        return len(self.accounts)

    def pairs(self, nodes: int) -> np.ndarray:
        """The ends of each edge, with the new nodes numbered on from the old ones."""
        return np.column_stack([nodes + self.owners, self.partners])

    def features(self, x: Features, flips: np.ndarray) -> Features:
        """A row for each, given the old nodes' rows and the flips that these came from."""
        if (self.sources != NO_SOURCE).all():
            return x[self.sources]
        values = flips[is_value(flips)]
        blanks, columns = np.divmod(values[:, 0], x.shape[1])
        numbers = np.ascontiguousarray(values[:, 1]).view(np.float32)
        rows = []
        for account, source in zip(self.accounts.tolist(), self.sources.tolist(), strict=True):
            if source != NO_SOURCE:
                rows.append(x[[source]])
                continue
            row, own = np.zeros((1, x.shape[1]), x.dtype), blanks == blank_number(account)
            row[0, columns[own]] = numbers[own]
            rows.append(type(x)(row) if is_sparse(x) else row)
        return stacked(rows)


def blank_number(account: int) -> int:
    """It is its own inverse, so it also gives a blank's account."""
    return -1 - account


def injections(
    partners: np.ndarray, accounts: np.ndarray | int, labels: np.ndarray | int
) -> np.ndarray:
    """The flips of some edges. The three broadcast."""
    columns = np.broadcast_arrays(partners, accounts, LABELLED + labels)
    return np.stack(columns, axis=-1).astype(np.int32).reshape(-1, WIDTH)


def value_flips(account: int, row: np.ndarray) -> np.ndarray:
    """Those that give a blank account a row of features."""
    columns = np.flatnonzero(row)
    bits = row[columns].astype(np.float32).view(np.int32)
    return flips_of_kind(VALUE, np.column_stack([blank_number(account) * len(row) + columns, bits]))


def copying(sources: np.ndarray, made: np.ndarray, nodes: int) -> np.ndarray:
    """For each source, an account that copies it and is not among those `made`."""
    accounts = np.array(sources, np.int64)
    while (is_taken := np.isin(accounts, made)).any():
        accounts[is_taken] += nodes
    return accounts


def as_edges(batch: np.ndarray, numbers: np.ndarray, kind: int) -> np.ndarray:
    """A batch of injections as flips of that kind, given the node that stands for each account."""
    edges = np.stack([numbers, batch[..., PARTNER], np.full_like(numbers, kind)], axis=-1)
    return np.where(is_injection(batch)[..., None], edges, batch).astype(np.int32)
