"""Sharing out, reading and replaying a stream."""
