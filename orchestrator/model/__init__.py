"""The types that every layer of the orchestrator shares. They know nothing of SQL or of Ray."""
