"""Keeps deleted pods or claims with a finalizer, and ends that. It runs only in a pod."""

from faultproxy.holding import HoldingProgram

HoldingProgram().main()
