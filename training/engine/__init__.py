"""What every training script runs on: the loop, the optimiser and the record of a run."""
