"""Language models, from a Hub name, a folder of safetensors or a GGUF file. They run on the public functions."""

from twinshade.text.chat import ContextWarning
from twinshade.text.model import LanguageModel, Usage, load

__all__ = ["ContextWarning", "LanguageModel", "Usage", "load"]
