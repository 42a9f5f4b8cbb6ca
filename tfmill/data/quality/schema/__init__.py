"""Statistics, schema inference and validation of the records, with TensorFlow Data Validation (TFDV).

TFDV 1.16 needs a module that `import tfx` provides, so import tfx before these modules.
"""
