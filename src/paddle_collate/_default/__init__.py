"""The default rules, in each direction."""
