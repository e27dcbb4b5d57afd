"""Until `doctor` calls `load_proposers`."""

from momha.history.settings import Settings
from momha.models.config import Model
from momha.proposers.chain import load_proposers


class Crew:
    @staticmethod
    def of(settings: Settings, model: Model | None, main: Model, given: None) -> None:
        load_proposers(settings, model, {})
