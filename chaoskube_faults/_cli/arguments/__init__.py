"""Declares the options that commands share, and reads and completes what people type."""
