"""How machines come to have an agent: installed over ssh, or started by Slurm."""
