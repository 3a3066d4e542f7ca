"""A slow or meddling admission webhook: `mitmdump -s admission_addon.py`. See docs/webhooks.md."""

from faultproxy.admission import AdmissionAddon

addons = [AdmissionAddon()]
