"""What a trace says, for the terminal, JSON and HTML."""
