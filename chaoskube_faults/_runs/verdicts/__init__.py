"""Reads a run's journal, and says what the run showed."""
