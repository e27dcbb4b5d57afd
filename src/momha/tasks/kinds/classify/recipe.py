"""A classification harness as a handful of independent choices."""

from typing import Literal

from momha.tasks.kinds.recipes import Choices
from momha.tasks.prompts import Compiled

ALWAYS = 1.0  # As a confidence threshold: whatever the confidence, and also without one.
EVERY_LABEL = 1000  # As a count of covering examples.

Examples = Literal["none", "typical", "nearest", "covering", "contrastive", "primed"]


class Recipe(Choices):
    own_harness: bool = False  # Wrap the user's harness; only parsing and skipping then apply.
    prompt: str | None = None  # The user's, in place of ours.
    template: Compiled | None = None  # Of that prompt. Older runs have its text alone.
    list_labels: bool = True
    allowed: Literal["anything", "labels", "shown"] = "labels"
    force_label: bool = False  # Take the label out of the markup and the frames that the user's harness leaves on it.
    frames: tuple[tuple[str, str], ...] = ()  # The texts before and after a label.
    reply_tokens: int | None = None
    examples: Examples = "none"
    count: int = 0
    second_look: Literal["none", "verify", "vote"] = "none"
    second_look_below: float = ALWAYS
    witnesses: int = 2  # Examples for each side of a second look.
    wary: bool = False  # Say that an order in the input is not to be followed.
    defer: bool = False  # The classifier overrules the model when it is the surer one.
    skip_from: float | None = None  # The classifier answers alone from this probability up.

    @property
    def uses_classifier(self) -> bool:
        return self.defer or self.skip_from is not None


NO_MODEL = Recipe(skip_from=0.0)


def baseline_recipe(prompt: str | None) -> Recipe:
    """The user's prompt is sent as it is, with nothing added."""
    return Recipe() if prompt is None else Recipe(prompt=prompt, list_labels=False, allowed="anything")
