"""Queues one service account's requests to the API server, and counts them. It runs only in a pod."""

from faultproxy.flow_control import FlowControlProgram

FlowControlProgram().main()
