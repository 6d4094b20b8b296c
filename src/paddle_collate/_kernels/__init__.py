"""Stacking, padding and concatenating: the only code that fills a batch's memory."""
