"""Forming batches by length. Saved states rely on these plans, so they may never change."""
