"""Which indices make up each batch of a map-style dataset."""
