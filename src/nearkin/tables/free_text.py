"""Tells free text from categories, which repeat, and from names, addresses and codes, which are ids."""

import re
import unicodedata
from typing import Any

from nearkin.runtime.arrays import evenly_spaced

_SAMPLED_TEXTS, _SAMPLED_CHARACTERS = 300, 400
_FEWEST_TEXTS = 2
_FEW_LEVELS, _MOST_LEVELS = 32, 1000
# The mean number of words that shows prose, and that shows text in any letter case, such as titles.
_PROSE_WORDS, _TITLE_WORDS = 3, 6
_DIGITS = re.compile(r"\d+")
_CONTACT = re.compile(r"(?i)(?<![a-z])(?:address|addr|street|e.?mail|phone|url)(?:e?s)?\W*\d*$")
_NAME = re.compile(r"(?i)(?:name|nom|nombre|author|customer|person|owner|contact)s?$")
# Scripts without spaces between words: Chinese and Japanese, then Thai, Lao, Tibetan, Burmese and Khmer.
_UNSPACED_WORD = re.compile("[\u3040-\u9fff]{2}|[\u0e00-\u109f\u1780-\u17ff]{5}")
_PUNCTUATION = "\"'()[]{}<>.,;:!?*#-\u2018\u2019\u201c\u201d\u00ab\u00bb\u00bf\u00a1\u2026\u0964\u060c\u061f"


def is_free_text(name: str, texts: Any) -> bool:
    """Whether a column's cells are phrases or sentences, and too varied to be categories.

    `texts` is an array or series of those that are not missing.
    """
    if len(texts) < _FEWEST_TEXTS or _CONTACT.search(name):
        return False
    sample = list(texts[evenly_spaced(len(texts), _SAMPLED_TEXTS)])
    if len(set(sample)) < min(_FEW_LEVELS, 0.8 * len(sample)):  # a quick answer for most categories
        return False
    sample = [text[:_SAMPLED_CHARACTERS] for text in sample]
    if len({_DIGITS.sub("", text) for text in sample}) == 1:  # one phrase around a number is a code
        return False
    words = [word for text in sample for word in _words(text)]
    has_capitals = 2 * sum(word[0].isupper() for word in words) > len(words)
    has_numbers = 2 * sum(text[:1].isdigit() for text in sample) > len(sample)  # as addresses have
    may_be_names = has_capitals or has_numbers or _NAME.search(name)
    if len(words) < (_TITLE_WORDS if may_be_names else _PROSE_WORDS) * len(sample):
        return False
    distinct = len(set(texts))
    return distinct >= 0.8 * len(texts) or distinct > max(_FEW_LEVELS, min(len(texts) / 5, _MOST_LEVELS))


def is_sentence(text: str) -> bool:
    """Whether a text has more words than a column's name usually has."""
    return len(_words(text[:_SAMPLED_CHARACTERS])) > _PROSE_WORDS


def _words(text: str) -> list[str]:
    """The parts of a text that are made of letters. Numbers, codes and e-mail addresses are not."""
    parts = (part.strip(_PUNCTUATION) for part in _UNSPACED_WORD.sub(r" \g<0> ", text).split())
    return [part for part in parts if part and all(map(_is_in_word, part))]


def _is_in_word(letter: str) -> bool:
    return letter in "'\u2019-" or unicodedata.category(letter)[0] in "LM"
