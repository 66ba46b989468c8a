"""Which model this process can ask."""

import os
import re
from collections.abc import Callable

from dsh_memsync.config import Config
from dsh_memsync.curation.model import Model

HostModel = Callable[[Config], Model]
"""Given by a process that runs inside an agent with a model of its own."""


def _key(config: Config) -> str:
    return os.environ.get(config.model.api_key_env or "", "").strip()


def why_no_model(config: Config, host: HostModel | None) -> str | None:
    choice = config.model
    if not choice.base_url and host:
        return None
    if not choice.base_url:
        return (
            "No model is at hand. Start DSH, or name an endpoint: `dsh-memsync config set model.baseUrl "
            "URL`, and model.name and model.apiKeyEnv likewise."
        )
    if not choice.name:
        return "model.baseUrl is set, and model.name is not. Run `dsh-memsync config set model.name NAME`."
    # The variable is not named, in case someone has put the key itself there.
    if choice.api_key_env and not re.fullmatch(r"[!-~]+", _key(config)):
        return "The variable that model.apiKeyEnv names holds no API key in this process. Export it."
    return None


def choose_model(config: Config, host: HostModel | None) -> Model | None:
    if why_no_model(config, host):
        return None
    if host and not config.model.base_url:
        return host(config)
    from dsh_memsync.curation.endpoint import Endpoint  # httpx is heavy, and most processes never ask

    return Endpoint(config, _key(config))
