"""The workloads, by the name that a suite gives as `work`."""

from agglom._bench.workloads.distances import DISTANCES
from agglom._bench.workloads.trees import CLUSTER, CONDENSED

WORKLOADS = {"cluster": CLUSTER, "condensed": CONDENSED, "distances": DISTANCES}
