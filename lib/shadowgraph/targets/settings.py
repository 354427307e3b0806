"""How a model's file is loaded. It is apart so that --help imports no target."""

from shadowgraph.settings import Settings, option


class LoadingSettings(Settings):
    trust_pickle: bool = option(False, "Load a file that can run code.")
    trust_remote_code: bool = option(False, "Run the code that comes with a language model.")
    base: str | None = option(None, "The Hugging Face model that it was fine-tuned from.", "MODEL")
