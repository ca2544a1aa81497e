"""Gymnasium environments. Importing this package does not import torch."""
