"""Evaluates batches of predictions inside a training loop."""
