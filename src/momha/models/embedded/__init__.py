"""The `local/` models: llama.cpp for chat, and ONNX Runtime for embeddings. Their packages load on use."""

from importlib.util import find_spec

from momha.errors import InputError
from momha.models.config import Model
from momha.models.providers import ChatModel, EmbeddingModel

# By the model's task: the packages, and a hosted model that could take its place.
_NEEDS = {
    "chat": (("xllamacpp", "gguf", "huggingface_hub", "safetensors"), "openai/<name>"),
    "embed": (("onnxruntime", "tokenizers", "huggingface_hub"), "openai/text-embedding-3-small"),
}


def connect(model: Model) -> ChatModel | EmbeddingModel:
    """Return a local model, after downloading and converting its weights if need be."""
    check_runnable(model)
    if model.task == "embed":
        from momha.models.embedded.encoder import LocalEmbedder

        return LocalEmbedder(model)
    from momha.models.embedded.chat import LocalChat

    return LocalChat(model)


def check_runnable(model: Model) -> None:
    """Raise an InputError if this machine lacks what the model needs. Nothing is loaded or downloaded."""
    packages, hosted = _NEEDS[model.task]
    if not all(map(find_spec, packages)):
        raise InputError(
            f"{model.name} needs the extra 'local'. In momha's folder run: pip install '.[local]'. "
            f"Or name a hosted model, such as {hosted}."
        )
    if model.base_url:
        raise InputError(f"{model.name} runs on this machine; with a base URL, use openai/<name>.")
