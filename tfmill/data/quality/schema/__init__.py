"""The records as TFDV sees them. Its version 1.16 needs a module that `import tfx` provides, so that comes first."""
