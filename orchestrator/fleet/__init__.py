"""The queue, selectors, schedules, and the coordinator: the only Ray driver."""
