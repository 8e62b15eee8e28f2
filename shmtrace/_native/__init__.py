"""The C core: `writer` runs in traced processes, `reader` in the collector and the commands."""
