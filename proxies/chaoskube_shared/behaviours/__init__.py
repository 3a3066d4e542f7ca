"""Holds what the admission proxy can do. Each module holds one `Behaviour`, which is found by the module's name."""
