"""Lists the versions of containerd on offer. It imports nothing, since `--help` shows them."""

SUITE_OF_CONTAINERD = {"1.6": "bookworm", "1.7": "trixie", "2": "forky"}  # the Debian release that has it
DEFAULT_CONTAINERD = "2"
