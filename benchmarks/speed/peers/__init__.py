"""One adapter for each contender. Its ``prepare(shape, data, ...)`` returns the fit to be timed."""
