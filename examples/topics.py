"""Topics in texts. Give it a file with one text a line, or it takes the summaries of SciPy's functions."""

import inspect
import sys
from pathlib import Path

from scipy import linalg, ndimage, optimize, signal, special, stats
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline

from dkmeans import KMeans

if sys.argv[1:]:
    texts = Path(sys.argv[1]).read_text(encoding="utf-8").splitlines()
else:
    modules = linalg, ndimage, optimize, signal, special, stats
    manuals = (inspect.getdoc(getattr(module, name)) or "" for module in modules for name in module.__all__)
    summaries = (next((part for part in manual.split("\n\n") if part.endswith(".")), "") for manual in manuals)
    texts = sorted({" ".join(summary.split()) for summary in summaries})

vectorizer, model = TfidfVectorizer(stop_words="english"), KMeans(12, metric="cosine", random_state=0)
texts = list(filter(vectorizer.build_analyzer(), texts))  # A text without words has no direction.
make_pipeline(vectorizer, model).fit(texts)

words, typical = vectorizer.get_feature_names_out(), model.exemplars(vectorizer.transform(texts), n=3)
for center, size, rows in zip(model.cluster_centers_, model.cluster_sizes_, typical, strict=True):
    print(f"\n{size:,} texts: {', '.join(words[center.argsort()[::-1][:6]])}")
    for row in rows[rows >= 0]:
        print(f"    {texts[row][:100]!r}")
