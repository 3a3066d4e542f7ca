"""Makes pods slow to stop, with extreme grace periods and finalizers. See docs/termination.md."""
