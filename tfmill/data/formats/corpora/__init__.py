"""Named formats of speech corpora: Kaldi and Sphinx. Each lists `utterances.Utterance`s, which become the items."""

SOURCES: dict[str, str] = {
    "kaldi": f"{__name__}.kaldi:Kaldi",
    "sphinx": f"{__name__}.sphinx:Sphinx",
}
