"""Sends requests to a Service for a whole run. It runs only in a pod."""

from faultproxy.traffic.program import TrafficProgram

TrafficProgram().main()
