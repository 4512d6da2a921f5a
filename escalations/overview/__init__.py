"""The ledger as a whole: figures over time, contended keys, workers, and the brakes on tools."""
