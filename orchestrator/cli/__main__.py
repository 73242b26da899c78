"""`python -m benchfleet.orchestrator.cli`, for where the command is not on the PATH."""

from benchfleet.orchestrator.cli.main import main

main()
