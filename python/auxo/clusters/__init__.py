"""Growth clusters: a Dirichlet process mixture of broken sticks, each child with its own knots."""

from auxo.clusters.classification import classify
from auxo.clusters.fit import cluster
from auxo.clusters.result import ClusterResult

__all__ = ["ClusterResult", "classify", "cluster"]
