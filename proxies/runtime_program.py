"""Holds a node's containerd still. It runs only in a pod that shares the node's process ids."""

from faultproxy.runtime.program import RuntimeProgram

RuntimeProgram().main()
