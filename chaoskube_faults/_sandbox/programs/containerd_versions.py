"""The versions of containerd on offer. Apart from `options`, so that `--help` need not import a Kubernetes client."""

SUITE_OF_CONTAINERD = {"1.6": "bookworm", "1.7": "trixie", "2": "forky"}  # the Debian release that has it
DEFAULT_CONTAINERD = "2"
