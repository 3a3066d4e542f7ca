"""Makes volumes slow to provision, attach or detach. See docs/storage.md."""
