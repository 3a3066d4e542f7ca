from support.fixtures import cluster, least_privilege, ns, sandbox  # noqa: F401
