"""Recording a channel: draining its rings into a spool, and finishing the spool as a trace."""
