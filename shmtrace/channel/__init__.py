"""Channels: their names, their segments in shared memory, and their level."""
