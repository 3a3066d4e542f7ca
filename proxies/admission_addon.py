"""Runs a slow or meddling admission webhook, with `mitmdump -s admission_addon.py`. See docs/webhooks.md."""

from faultproxy.admission import AdmissionAddon
from faultproxy.garbage import RareCollections

addons = [AdmissionAddon(), RareCollections()]
