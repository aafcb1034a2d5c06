"""From a message to a decision: each device's lane, the batches, and what time alone does."""
