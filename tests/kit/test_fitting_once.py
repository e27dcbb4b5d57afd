"""Work that is left out for speed changes no result."""

from itertools import pairwise

from hypothesis import given
from hypothesis import strategies as st
from support import harness, tickets

import momha
from momha.kit import Classifier, Index
from momha.kit.sharing import sharing_fits
from momha.kit.tfidf import TfIdf

EXAMPLES = [{"text": row["text"], "target": row["label"]} for row in tickets(30)]
TEXTS = st.lists(st.sampled_from(["a", "b", "ab", "aba", "bab", "abab"]), max_size=5).map(" ".join)


def terms_in(text):
    yield from pairwise(text.split())
    for word in text.split():
        yield f"={word}"
        yield from (f"<{word}>"[at : at + size] for size in (3, 4, 5) for at in range(len(word) + 3 - size))


@given(st.lists(TEXTS, max_size=6), TEXTS)
def test_terms_are_numbered_as_they_first_occur(texts, query):
    """The order of every sum follows from it."""
    ids = {term: at for at, term in enumerate(dict.fromkeys(term for text in texts for term in terms_in(text)))}
    expected = [sorted({ids[term] for term in terms_in(text) if term in ids}) for text in (*texts, query)]
    tfidf = TfIdf()
    terms, _, bounds = tfidf.fit(texts)
    found = [*(terms[start:end] for start, end in pairwise(bounds)), tfidf.vector(query)[0]]
    assert [each.tolist() for each in found] == expected


def test_shared_fits_answer_as_separate_ones():
    def answers():
        rows, query = list(EXAMPLES), "my parcel refund"
        found = [Index(rows).nearest(query, 9), Classifier(rows).rank(query), Index(rows).nearest(query, 9)]
        rows[0] = {"text": query, "target": "login"}
        return [*found, Classifier(rows).rank(query), Index(rows).nearest(query, 9)]

    with sharing_fits():
        shared = answers()
    assert shared == answers()


def test_a_finished_run_does_not_learn_again(optimize, server, tmp_path, monkeypatch):
    source = harness('return {"prediction": self.said}', learn='self.said = self.client.chat("case 3").text')
    (tmp_path / "own.py").write_text(source)
    first = optimize(tickets(30), harness="own.py", candidates=0)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "empty"))
    assert momha.resume(first.run, progress=False).best == first.best
    assert len(server.seen) == 1
