"""Turns the fixes for a chart's workloads into Helm values, and confirms them by rendering the chart again."""
