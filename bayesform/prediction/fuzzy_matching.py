"""Fuzzy matching that distinguishes a misspelled level from a new one."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator

MIN_WORD_LENGTH = 4
MAX_LABEL_LENGTH = 80
WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\d_A-Z]+")

type Key = tuple[tuple[str, ...], str]


def _split_words(label: str) -> list[str]:
    unaccented = "".join(c for c in unicodedata.normalize("NFKD", label) if not unicodedata.combining(c))
    return [word.casefold() for word in WORD.findall(unaccented)]


def _build_key(label: str) -> Key:
    """Its numbers, which must match exactly, and its letters without case, accents or spacing."""
    letters = "".join(_split_words(label))
    signs = re.findall(r"(?:^-)?\d+|[+<>=#]|-$", label)
    return tuple(signs), letters if letters else label


def _generate_typo_keys(label: str) -> Iterator[Key]:
    """The key, and each key with one letter deleted. Two labels one typo apart share one of these.

    Short words are not altered: in `Team U` or `school_AB` one letter makes another name.
    """
    numbers, letters = _build_key(label)
    yield numbers, letters
    start = 0
    for word in _split_words(label) if len(letters) <= MAX_LABEL_LENGTH else ():
        if len(word) >= MIN_WORD_LENGTH:
            yield from (
                (numbers, letters[:index] + letters[index + 1 :]) for index in range(start, start + len(word))
            )
        start += len(word)


class LevelMatcher:
    """Known levels, indexed so that a look-up does not depend on how many there are."""

    def __init__(self, levels: Iterable[str]) -> None:
        self.exact: dict[Key, str] = {}
        self.close: dict[Key, list[str]] = defaultdict(list)
        for level in levels:
            self.exact[_build_key(level)] = level
            for key in set(_generate_typo_keys(level)):
                self.close[key].append(level)

    def _find_neighbors(self, label: str) -> list[str]:
        return sorted(
            {level for key in _generate_typo_keys(label) for level in self.close.get(key, ())} - {label}
        )

    def find_intended_level(self, label: str) -> str | None:
        """The known level that `label` probably misspells."""
        if level := self.exact.get(_build_key(label)):
            return level
        # Where known names are themselves one letter apart, they are a series and one more is no typo.
        min_series_size = min(2, len(self.exact) - 1) or 1
        return next(
            (k for k in self._find_neighbors(label) if len(self._find_neighbors(k)) < min_series_size), None
        )
