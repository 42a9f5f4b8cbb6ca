"""Starts a training process. Users' jobs name this module."""

from tfmill.training.worker import main

if __name__ == "__main__":
    main()
