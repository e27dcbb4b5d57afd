"""A local embedding model: finding and running a sentence encoder in the ONNX format."""

import asyncio
import os
from pathlib import Path
from typing import Any

import numpy as np
from tokenizers import CompiledTokenizer, Tokenizer, Truncation

from momha.base.files import digest, read_json
from momha.errors import InputError, StoppedError
from momha.models.calls import SPECIAL_TOKENS, RawVectors
from momha.models.config import Model
from momha.models.embedded.weights import find, identify, sample

_ENCODING = 1  # Raise it when the vectors change, so that cached ones are not reused.
_GRAPHS = ("onnx/model.onnx", "model.onnx")
_TOKENIZER = "tokenizer.json"
_LENGTHS = {
    "sentence_bert_config.json": "max_seq_length",
    "tokenizer_config.json": "model_max_length",
    "config.json": "max_position_embeddings",
}
_USUAL_LENGTH = 512
_NO_LIMIT = 10**9  # transformers writes 1e30 where it knows none.


class LocalEmbedder:
    """An ONNX sentence encoder on this machine. Its weights load with the first text."""

    def __init__(self, model: Model) -> None:
        name, self._folder = find(model.served_name, "embed", _download)
        graph = next((self._folder / path for path in _GRAPHS if (self._folder / path).is_file()), None)
        if graph is None or not (self._folder / _TOKENIZER).is_file():
            needs = f"{_TOKENIZER}, and {' or '.join(_GRAPHS)}"
            raise InputError(f"{model.served_name} is no ONNX embedding model: it needs {needs}.")
        self._graph = graph
        own = _length(self._folder)
        self._length = min(own, model.context or own)
        free = {"input_price": 0.0, "output_price": 0.0}
        self.model = Model(**{**free, **model.model_dump(exclude_none=True), "name": f"local/{name}"})
        files = [self._folder / _TOKENIZER, *sorted(graph.parent.glob(f"{graph.name}*"))]
        self.identity: object = ["local", digest([_ENCODING, self._length, *map(identify, files)])[:24]]
        self.weights = digest(sample(files))[:12]
        self._loaded: tuple[CompiledTokenizer, Any] | None = None
        self._turn = asyncio.Lock()  # One text already fills the CPU.

    def most_tokens(self, text: str) -> int:
        """Return an upper bound on a text's tokens."""
        return min(len(text.encode()) + SPECIAL_TOKENS, self._length)

    async def embed(self, texts: list[str]) -> RawVectors:
        """Embed the texts, on another thread."""
        async with self._turn:
            return await asyncio.to_thread(self._encode, texts)

    async def close(self) -> None:
        """Free the weights."""
        self._loaded = None

    def _encode(self, texts: list[str]) -> RawVectors:
        """Encode one text at a time, as padding to a neighbour's length would change the rounding."""
        values, tokens = [], []
        try:
            tokenizer, session = self._loaded = self._loaded or self._load()
            wanted = [given.name for given in session.get_inputs()]
            for text in texts:
                read = tokenizer.encode(text, padding=None, truncation=Truncation(self._length))
                inputs = {"input_ids": read.ids, "attention_mask": read.attention_mask, "token_type_ids": read.type_ids}
                states = session.run(None, {name: np.array([inputs[name]], dtype=np.int64) for name in wanted})[0][0]
                values.append(np.atleast_2d(states).mean(axis=0).tolist())  # Some graphs pool by themselves.
                tokens.append(len(read))
        except Exception as error:  # Neither library's errors have a narrower base class.
            raise StoppedError(f"The embedding model {self.model.served_name} cannot be run: {error!r}") from error
        return RawVectors(values, tokens, sum(tokens))

    def _load(self) -> tuple[CompiledTokenizer, Any]:
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # Else the runtime reports to its maker.
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # A chat model shares the cores.
        session = onnxruntime.InferenceSession(self._graph, options, providers=["CPUExecutionProvider"])
        return Tokenizer.from_file(self._folder / _TOKENIZER).compile(), session


def _length(folder: Path) -> int:
    """Return the least length that the model's files state. That in tokenizer.json is often left over from training."""
    stated = [read_json(folder / file).get(key) for file, key in _LENGTHS.items() if (folder / file).is_file()]
    return min((length for length in stated if isinstance(length, int) and length < _NO_LIMIT), default=_USUAL_LENGTH)


def _download(name: str) -> str:
    import huggingface_hub as hub

    # Large graphs keep their weights beside them.
    graphs = [f"{graph}{ending}" for graph in _GRAPHS for ending in ("", "_data", ".data")]
    return hub.snapshot_download(name, allow_patterns=[*graphs, _TOKENIZER, *_LENGTHS])
