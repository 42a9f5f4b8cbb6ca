"""The version of tfmill."""

VERSION = "0.1.0"
