"""Takes a fault from its plan to its verified end: record, inject, confirm, count, undo and verify."""
