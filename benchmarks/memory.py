"""The registry proxy's peak resident memory."""

import tempfile

import urllib3

from support.mitmdump import registry_proxy
from support.servers import http_server

from . import MIB, Row, peak_memory
from .downloads import blob, blob_path, flows


def _download(port, size):
    response = urllib3.request("GET", f"http://127.0.0.1:{port}{blob_path(size)}", preload_content=False, timeout=60)
    assert sum(map(len, response.stream(MIB))) == size


def _crowd(port, count):
    with flows(("127.0.0.1", port), count) as receive:
        assert all(receive(15))


def _peak(load, amount):
    with (
        tempfile.TemporaryDirectory() as folder,
        http_server(blob) as upstream,
        registry_proxy(f"http://{upstream}", {"bandwidth": "50MiB/s"}, folder) as proxy,
    ):
        load(proxy.port, amount)
        return peak_memory(proxy.process.pid)


def measure():
    small, large, crowded = _peak(_download, 200 * MIB), _peak(_download, 2048 * MIB), _peak(_crowd, 100)
    baseline = f"a 200 MiB blob: {small:.0f} MiB"
    yield Row(
        "Proxy memory, a 2 GiB blob", baseline, f"{large:.0f} MiB", "200 MiB, flat", large <= min(200, small * 1.05)
    )
    yield Row("Proxy memory, 100 flows", baseline, f"{crowded:.0f} MiB", "200 MiB", crowded <= 200)
