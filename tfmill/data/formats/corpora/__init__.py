"""Named formats of speech corpora: Kaldi and Sphinx."""

SOURCES: dict[str, str] = {}
