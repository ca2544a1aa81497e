"""For static links: what joining each node to either end would do to the likeness of the two."""

from graphattack_env.observations.links import LinkObserver


class PairObserver(LinkObserver):
    pass
