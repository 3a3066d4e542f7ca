"""A ReplicaSet that nothing manages. A change of its template reaches only the pods that it makes later."""

from chaoskube_shared import kube

from ..workload import Workload


class ReplicaSet(Workload):
    resource = kube.REPLICA_SETS
    short_name = "rs"
