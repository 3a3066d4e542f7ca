from chaoskube_faults._activities.family import Family

from .probes import nodes_healthy

FAMILY = Family("node", for_every_role=[nodes_healthy])
