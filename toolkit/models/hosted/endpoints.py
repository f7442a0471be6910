"""Works out from a spec which server to ask, and which key belongs to that server and no other."""

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from urllib.parse import urlsplit

from toolkit.models.environment import sources, value
from toolkit.models.providers import ALSO_MODELS, OTHER, PROVIDERS, SPELLINGS, Provider
from toolkit.util.addresses import is_loopback
from toolkit.util.errors import ModelError
from toolkit.util.secrets import redact
from toolkit.util.text import nearest

# The names of headers and query fields that say who asks, and not which model is to answer.
_CREDENTIAL = re.compile(
    r"(key|token|secret|password|passwd|credentials?|signature|cookie|authorization)\d*$"
    r"|(^|[-_])(auth|authentication|jwt|pass|pwd|sig|secret)($|[-_])|^code$",
    re.IGNORECASE,
)
_ROUTING_KEY = re.compile(r"(route|routing|model|deployment|partition)[-_]?key$", re.IGNORECASE)


def is_credential(name: str, text: str) -> bool:
    is_named = bool(_CREDENTIAL.search(name)) and not _ROUTING_KEY.search(name)
    return is_named or text.lower().startswith(("bearer ", "basic "))


@dataclass(frozen=True)
class Endpoint:
    """A model on a server. `url` is safe to show; `query` may not be, so it is kept apart."""

    provider: Provider
    model: str
    url: str
    query: str = ""

    def __repr__(self) -> str:
        return f"<Endpoint {self.identity}>"

    @cached_property
    def identity(self) -> str:
        return f"{self.model} at {self.url}"

    @cached_property
    def origin(self) -> str:
        return _origin(self.url)

    @cached_property
    def is_loopback(self) -> bool:
        return is_loopback(urlsplit(self.url).hostname or "")

    @cached_property
    def is_providers_own(self) -> bool:
        """Whether this is where the provider's key may go."""
        usual = self.provider.base_url and self.origin == _origin(self.provider.base_url)
        return bool(usual) or _provider_at(self.url) == self.provider != OTHER

    @property
    def needs_key(self) -> bool:
        return self.is_providers_own and not self.provider.self_hosted

    @property
    def may_be_gateway(self) -> bool:
        """Whether this may be a public service, which can pick another model for each request."""
        is_named_server = self.provider.self_hosted and self.provider.name
        return self.url.startswith("https:") and not is_named_server

    def find_key(self) -> str:
        """Give the key that the environment or `.env` holds for this very server, or ""."""
        for source in sources():
            if (key := value(source, "TOOLKIT_API_KEY")) and self.origin == _default_origin(source):
                return key
            if key := value(source, *self.provider.key_variables):
                # A gateway's key is often kept in OPENAI_API_KEY, with OPENAI_BASE_URL beside it.
                moved = value(source, *self.provider.url_variables)
                if self.origin == _origin(_split_url(moved)[0]) if moved else self.is_providers_own:
                    return key
        return ""


def resolve(spec: str, base_url: str | None = None, strict: bool = False) -> Endpoint:
    """Find the provider by the spec's prefix, or else by the URL, or else by the model's family."""
    prefix, colon, rest = spec.strip().replace("：", ":", 1).partition(":")
    label = prefix.strip().lower()
    provider = PROVIDERS.get(SPELLINGS.get(label, label)) if colon or not base_url else None
    if base_url and label in ALSO_MODELS and not _provider_at(_split_url(base_url)[0]).name:
        provider = None
    model = rest.strip() if provider else spec.strip()
    if not model:
        start = f"{provider.name}:" if provider else "PROVIDER:"
        raise ModelError(
            f"No model is named. Write {start}NAME, with a name from its list.", "setup"
        )
    if not base_url:
        is_bare, provider = provider is None, provider or _provider_of(model)
        base_url = _moved_url(provider) or (strict and provider.strict_url) or provider.base_url
        if not base_url:
            variable = provider.url_variables[0]
            raise ModelError(
                f"{provider.name} needs your resource's address. Set {variable}, or give base_url.",
                "setup",
            )
        if is_bare and _provider_at(_split_url(base_url)[0]) != provider:
            provider = replace(provider, api="chat")  # what every gateway speaks
    url, query = _split_url(base_url)
    provider = provider or _provider_at(url)
    if provider.name and url == _origin(url):
        url += "/v1" if provider.self_hosted else provider.path
    return Endpoint(provider, model, url, query)


def _provider_of(model: str) -> Provider:
    if not re.search("[:/]", model):
        for provider in PROVIDERS.values():
            if provider.families and re.match(provider.families, model, re.IGNORECASE):
                return provider
    close = nearest(model.partition(":")[0].lower(), ["local", *PROVIDERS], 0.75)
    hint = f"Did you mean {close}? " if close else ""
    if model.lower().endswith(".gguf"):
        hint = f"Did you mean local:{model}? "
    # A key pasted in place of the name must not end up in a saved notebook.
    shown = "That" if model.startswith("sk-") else repr(redact(model)[:80])
    raise ModelError(
        f"{shown} names no provider. {hint}Write local or PROVIDER:NAME, where PROVIDER is one of "
        f"{', '.join(PROVIDERS)}. For any other server, give the model's name and base_url.",
        "setup",
    )


def _provider_at(url: str) -> Provider:
    parts = urlsplit(url)
    for provider in PROVIDERS.values():
        if parts.scheme == "https" and re.fullmatch(provider.hosts, parts.hostname or "/"):
            return provider
    return OTHER


def _moved_url(provider: Provider) -> str:
    for source in sources() if provider.url_variables else ():
        if value(source, *provider.url_variables, *provider.key_variables):
            moved = value(source, *provider.url_variables)
            return _as_ollama_reads(moved) if provider.name == "ollama" else moved
    return ""


def _as_ollama_reads(address: str) -> str:
    """OLLAMA_HOST also tells the server where to listen, and may lack its host or its port."""
    if "://" not in address:
        host, slash, path = address.partition("/")
        port = "" if re.search(r":\d+$", host) else ":11434"
        address = f"http://{host}{port}{slash}{path}"
    return re.sub(r"//(0\.0\.0\.0|\[::\])?(?=:)", "//127.0.0.1", address)


def _default_origin(source: Mapping[str, str]) -> str:
    """Give the server that this source's TOOLKIT_API_KEY is for."""
    with suppress(ModelError):  # The default model is the embedded one, or is misspelt.
        for each in (source, os.environ):
            if url := value(each, "TOOLKIT_BASE_URL"):
                return _origin(_split_url(url)[0])
            if spec := value(each, "TOOLKIT_MODEL"):
                return resolve(spec).origin
    return ""


def _split_url(text: str) -> tuple[str, str]:
    """Give a URL as people paste it in its plain form, and its query."""
    text = str(text).strip()
    try:
        parts = urlsplit(text if "://" in text else f"//{text}")
        host, port = parts.hostname or "", parts.port
        is_valid = bool(host) and parts.scheme in ("", "http", "https") and " " not in text
    except ValueError:
        is_valid = False
    if not is_valid or not text.isprintable():
        raise ModelError(
            "base_url is not a web address, such as http://127.0.0.1:8080/v1.", "setup"
        )
    if "@" in parts.netloc:
        raise ModelError("base_url must not hold a password. Give api_key or headers.", "setup")
    scheme = parts.scheme or ("http" if is_loopback(host) or port not in (None, 443) else "https")
    path = re.sub(r"(/chat/completions|/responses|/embeddings)$", "", parts.path.rstrip("/"))
    return f"{scheme}://{parts.netloc.lower()}{path}", parts.query


def _origin(url: str) -> str:
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc}"
