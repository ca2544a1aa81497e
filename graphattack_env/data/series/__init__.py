"""Tables of time by sensors, or of samples by variables."""
