"""Pure functions of the event table."""
