"""The report as HTML: one file with charts, and a summary for notebooks."""
