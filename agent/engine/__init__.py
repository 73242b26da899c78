"""One experiment: replicates, lanes and turns. It knows no kind of suite."""
