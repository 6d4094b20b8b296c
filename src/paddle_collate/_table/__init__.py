"""A dataset that is stored by column."""
