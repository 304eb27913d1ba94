"""Explains an evaluation result, from its match table or by rerunning the pipeline."""
