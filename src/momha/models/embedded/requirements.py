"""What a `local/` model needs, known without loading or downloading it."""

from importlib.util import find_spec

from momha.base.errors import InputError
from momha.models.config import Model

# By the model's task: the packages, and a hosted model that could take its place.
_NEEDS = {
    "chat": (("xllamacpp", "gguf", "huggingface_hub", "safetensors"), "openai/<name>"),
    "embed": (("onnxruntime", "tokenizers", "huggingface_hub"), "openai/text-embedding-3-small"),
}


def check_runnable(model: Model) -> None:
    packages, hosted = _NEEDS[model.task]
    if not all(map(find_spec, packages)):
        raise InputError(
            f"{model.name} needs the extra 'local'. In momha's folder run: pip install '.[local]'. "
            f"Or name a hosted model, such as {hosted}."
        )
    if model.base_url:
        raise InputError(f"{model.name} runs on this machine; with a base URL, use openai/<name>.")
