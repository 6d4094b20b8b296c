"""Real sentences, from the language reference that comes with Python."""

import re
from collections import Counter
from pydoc_data.topics import topics
from typing import TypedDict

PAD, UNKNOWN, START = 0, 1, 2
VOCABULARY = 1000
LONGEST = 256


class Sentence(TypedDict):
    ids: list[int]
    labels: list[int]  # each token's successor


def load() -> tuple[list[Sentence], list[Sentence]]:
    """Training sentences, and every tenth held out."""
    texts = dict.fromkeys(
        " ".join(text.split())
        for topic in sorted(topics)
        for text in re.split(r"(?<=[.:])\s+(?=[A-Z])|\n\n", topics[topic])
    )
    words = [found for text in texts if (found := re.findall(r"\w+|[^\w\s]+", text.lower()))]
    commonest = Counter(word for some in words for word in some).most_common(VOCABULARY - 3)
    numbers = {word: number for number, (word, _) in enumerate(commonest, 3)}
    sentences: list[Sentence] = []
    for some in words:
        ids = [START, *(numbers.get(word, UNKNOWN) for word in some[:LONGEST])]
        sentences.append({"ids": ids[:-1], "labels": ids[1:]})
    return [sentence for i, sentence in enumerate(sentences) if i % 10], sentences[::10]
