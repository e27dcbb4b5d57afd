"""Tells the replies that English cues cannot read."""

import unicodedata

from momha.tasks.judging.embedded.clauses import normalised, words
from momha.tasks.judging.embedded.cues import FUNCTION_WORDS

_COMMON_ELSEWHERE = {
    "Spanish": "el los las que una por para con puedo siento eso esto es lo pero ayudar ayudarte aquí está de la en",
    "French": "je ne pas les des une vous est pour avec peux désolé suis le et du voici cela dans sur",
    "German": "ich nicht und das der ist kann sie ein eine mit dabei leid zu ihnen dir helfen leider den auf",
    "Italian": "non posso che di il per sono dispiace questo della gli ecco mi è",
    "Portuguese": "não você uma com isso desculpe ajudar é em mas",
    "Dutch": "ik niet het een kan je dat helpen daar mee van voor",
    "Nordic": "jag jeg inte ikke och og det att med är er på",
    "Polish": "nie się jest mogę tym że przepraszam pomóc na",
    "Turkish": "bir bu ve için üzgünüm yardımcı değil",  # noqa: RUF001
    "Indonesian": "saya tidak yang dan untuk anda maaf bisa dapat dengan itu",
}
_FOREIGN = frozenset(" ".join(_COMMON_ELSEWHERE.values()).split())
# Short words that English shares with its neighbours are no evidence for it.
_ENGLISH = FUNCTION_WORDS - {"a", "i", "in", "me", "so", "an", "am", "do", "to", "on", "as", "was", "also", "is", "of"}
# "Rio de la Plata" and "Los Angeles" are English answers.
_IN_NAMES = frozenset({"de", "la", "el", "los", "las", "le", "du", "van", "der"})


def can_judge(reply: str) -> bool:
    """False for a reply that is mostly in another script, or plainly in another language."""
    text = normalised(reply)
    letters = [letter for letter in text if letter.isalpha()]
    other_script = sum(not letter.isascii() and "LATIN" not in unicodedata.name(letter, "") for letter in letters)
    if other_script > max(1, len(letters) / 2):
        return False
    said = [word for word in words(text) if word.isalpha()]
    english = sum(word in _ENGLISH for word in said)
    foreign = [word for word in said if word in _FOREIGN]
    if len(set(foreign) - _IN_NAMES) >= 2 and len(foreign) > 2 * english:
        return False
    accented = sum(not word.isascii() for word in said)
    return english > 0 or accented < max(3, len(said) / 5)
