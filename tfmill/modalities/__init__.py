"""The kinds of input. Each decodes, stores, serves and augments its own."""
