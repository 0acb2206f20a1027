import pytest


@pytest.fixture(scope="session")
def write_corpus():
    """Writes the synthetic corpus in the generic layout."""
    import pandas as pd

    from skipemo.corpora.synthetic import synthetic_corpus

    def write(root):
        corpus = synthetic_corpus(("audio",), ("arousal",))
        for folder in ("audio", "labels"):
            (root / folder).mkdir(parents=True)
        for r in corpus.train[:4] + corpus.devel[:2]:
            features = pd.DataFrame(r.features, pd.Index(r.times, name="time"), corpus.modalities[0].columns)
            features.to_csv(root / "audio" / f"{r.name}.csv")
            labels = pd.DataFrame({"time": r.times, "arousal": r.labels[:, 0]})[:-7]
            labels.to_csv(root / "labels" / f"{r.name}.csv", index=False)
        return root

    return write
