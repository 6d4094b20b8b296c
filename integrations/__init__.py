"""Examples that need a library which has no types, and is not installed with the tests."""
