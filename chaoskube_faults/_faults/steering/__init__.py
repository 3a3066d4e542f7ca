"""Lets a facilitator pause a run, change its faults and take notes."""
