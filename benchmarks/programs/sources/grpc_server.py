"""A gRPC server whose health checks take 500 ms. Its argument is how long calls may go on after SIGTERM."""

import os
import signal
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import grpc

SERVING = b"\x08\x01"


def check(request, context):
    time.sleep(0.5)
    return SERVING


def stop(*_):
    if grace := float(sys.argv[1]):
        server.stop(grace).wait()
    os._exit(0)


server = grpc.server(ThreadPoolExecutor(64))
methods = {"Check": grpc.unary_unary_rpc_method_handler(check)}
server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler("grpc.health.v1.Health", methods)])
server.add_insecure_port("0.0.0.0:8080")
signal.signal(signal.SIGTERM, stop)
server.start()
while True:
    signal.pause()
