"""Declared batches: an annotation is read once into a tree of fields, which collates."""
