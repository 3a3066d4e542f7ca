"""Plays an experiment step by step for a team, and records what the team did."""
