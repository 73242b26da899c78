"""An agent that `nodes add` has installed, as its own machine starts and stops it."""
