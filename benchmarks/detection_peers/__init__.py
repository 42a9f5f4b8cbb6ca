"""Other object detectors, each trained against the clock in an environment of its own."""
