"""Judging attacks, and the reports and tables that result."""
