"""Named formats of speech corpora: Kaldi and Sphinx. Each lists `utterances.Utterance`s, which become the items."""
