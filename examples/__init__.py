"""Run one with `python -m examples.digits`, from the repository's root."""
