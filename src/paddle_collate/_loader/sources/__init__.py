"""Where an epoch's tasks come from: a batch sampler, or the readers of a stream."""
