"""An ONNX embedding model on this machine."""

import asyncio

from momha.models.calls import SPECIAL_TOKENS, RawVectors
from momha.models.config import Model
from momha.models.embedded.requirements import check_runnable


class LocalEmbedder:
    def __init__(self, model: Model) -> None:
        check_runnable(model)
        from momha.models.embedded.encoder import Encoder

        self._encoder = Encoder(model.served_name, model.context)
        free = {"input_price": 0.0, "output_price": 0.0}
        self.model = Model(**{**free, **model.model_dump(exclude_none=True), "name": f"local/{self._encoder.name}"})
        self.identity: object = ["local", self._encoder.fingerprint]
        self.weights = self._encoder.contents
        self._turn = asyncio.Lock()  # One text already fills the CPU.

    def most_tokens(self, text: str) -> int:
        return min(len(text.encode()) + SPECIAL_TOKENS, self._encoder.length)

    async def embed(self, texts: list[str]) -> RawVectors:
        async with self._turn:
            return await asyncio.to_thread(self._encoder.encode, texts)

    async def close(self) -> None:
        self._encoder.unload()
