"""Keeps a fault that only adds or patches API objects, and ends it. It runs only in a pod."""

from faultproxy.changes import ChangesProgram

ChangesProgram().main()
