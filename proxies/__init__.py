"""mitmproxy addons. They import only the standard library and mitmproxy, so the stock image can run them."""
