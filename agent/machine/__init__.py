"""Who this machine is: its cpu, its cores and its environment."""
