"""Made-up messages, and the ways in which a message recurs."""

import random

LABELS = ["billing", "login", "shipping"]
NAMES = ["Anna Berg", "Tom Okafor", "Li Wei", "Maria Santos", "Ivan Petrov", "Sara Cohen", "Raj Patel", "Eve Martin"]
FOOTER = (
    "This message and its attachments are confidential, and are meant for the named recipient only. If you have "
    "received it in error, tell the sender at once and delete every copy. We accept no liability for viruses."
)


def word(chance):
    return "".join(chance.choice("bdfgklmnprstvz") + chance.choice("aeiou") for _ in range(chance.randint(2, 3)))


def sentence(chance, words=9):
    return " ".join(word(chance) for _ in range(words))


def chinese(chance):
    return "".join(chr(0x4E00 + chance.randrange(500)) for _ in range(18))


def ticket(text, chance):
    return f"{text} [#{chance.randrange(10**5, 10**6)}]"


def typo(text, chance):
    at = chance.randrange(len(text))
    return text[:at] + chance.choice(["", "q", text[at] * 2]) + text[at + 1 :]


def edited(text, chance):
    words = text.split()
    for at in chance.sample(range(len(words)), 3):
        words[at] = word(chance)
    return " ".join(words)


def letter(text, chance):
    greeting = chance.choice(["Hi,", "Hello team,", "Dear support,", "Good morning,", ""])
    closing = chance.choice(["Thanks,", "Best regards,", "Sincerely,", "Sent from my phone."])
    return f"{greeting}\n{text}.\n{closing}\n{chance.choice(NAMES)}"


def dated(text, chance):
    return (
        f"On {chance.randint(1, 28)} {chance.choice(['March', 'June', 'October'])} {chance.randint(2001, 2026)} {text}"
    )


def retweet(text, chance):
    return f"RT @{word(chance)}: {text} https://t.co/{word(chance)}"


def respaced(text, chance):
    return "".join(each + chance.choice([" ", " ", "  ", ", ", " - ", "\n"]) for each in text.split()) + "!!"


def recurring(vary=ticket, make=sentence, messages=60, times=12, labels=LABELS, seed=0):
    """Nothing in a message tells its label. `family` says which message a row is."""
    chance = random.Random(seed)
    originals = [(make(chance), labels[number % len(labels)]) for number in range(messages)]
    return [
        {"text": vary(text, chance), "label": label, "family": number}
        for number, (text, label) in enumerate(originals)
        for _ in range(times)
    ]


def numbered(make, count=300, seed=0):
    """`make` gives a text and its answer for a random source."""
    chance = random.Random(seed)
    return [dict(zip(("text", "label"), make(chance), strict=True)) for _ in range(count)]
