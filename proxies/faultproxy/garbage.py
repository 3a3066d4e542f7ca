"""Keeps garbage collection from making a webhook's answers late.

A full collection holds up every answer while it walks all connections and waiting calls, for tens of milliseconds. It
can only be rare if little waits for it. But mitmproxy leaves each call in a reference cycle, and one that has been
delayed is too old for the quick collections. So those cycles are broken here.
"""

import asyncio
import gc
from dataclasses import dataclass, field

from mitmproxy import connection, http
from mitmproxy.proxy import layer

_QUICK_COLLECTIONS_PER_FULL = 200  # Python's 10 means a full one every 7 s, at 100 calls a second
_CLOSED_CONNECTIONS_PER_FULL = 200  # each is a cycle too, and holds TLS buffers


@dataclass
class _Client:
    layers: list[layer.Layer]
    streams: set[layer.Layer] = field(default_factory=set)  # mitmproxy has one for each call


class RareCollections:
    """This is an addon."""

    def __init__(self) -> None:
        self._clients: dict[str, _Client] = {}
        self._closed = 0

    def running(self) -> None:
        gc.set_threshold(*gc.get_threshold()[:2], _QUICK_COLLECTIONS_PER_FULL)

    def next_layer(self, choice: layer.NextLayer) -> None:
        self._clients[choice.context.client.id] = _Client(choice.context.layers)

    def requestheaders(self, flow: http.HTTPFlow) -> None:
        """Empty the streams that mitmproxy has let go of since the connection's last call."""
        if client := self._clients.get(flow.client_conn.id):
            # `streams` is not in mitmproxy's documented API. Without it, the cycles only stay for longer.
            in_use = {stream for one in client.layers for stream in getattr(one, "streams", {}).values()}
            for ended in client.streams - in_use:
                asyncio.get_running_loop().call_soon(vars(ended).clear)  # its last step may have led here
            client.streams = in_use

    def client_disconnected(self, client: connection.Client) -> None:
        self._clients.pop(client.id, None)
        self._closed += 1
        if self._closed % _CLOSED_CONNECTIONS_PER_FULL == 0:
            gc.collect()
