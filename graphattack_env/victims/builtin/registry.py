"""The built-in victims for each kind of data set, by the name of its task."""

from graphattack_env.victims.builtin.built_in import BuiltIn
from graphattack_env.victims.builtin.classifiers import GraphClassifier, NodeClassifier
from graphattack_env.victims.builtin.link_encoders import StaticLinkPredictor
from graphattack_env.victims.builtin.link_predictors import LinkPredictor

BUILT_IN: dict[str, type[BuiltIn]] = {
    "node": NodeClassifier,
    "graph": GraphClassifier,
    "link": LinkPredictor,
    "static-link": StaticLinkPredictor,
}
