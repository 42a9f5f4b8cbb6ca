"""Starts a Beam worker. Users' jobs name this module."""

from tfmill.core.backends.beam_worker import main

if __name__ == "__main__":
    main()
