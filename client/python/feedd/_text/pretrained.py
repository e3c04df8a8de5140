"""Tokenizers that are given by a file, a folder or a hub name.

The files beside a tokenizer.json can add tokens to it and change how it splits text, in ways that
only transformers knows.
"""

import json
import os
import re
from contextlib import suppress
from functools import cached_property
from importlib import import_module
from pathlib import Path
from typing import Any

from ..errors import SpecError
from .files import require

_HUB_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?(?<!\.json)(?<!\.model)")
_MAX_FILE_MIB = 256

_TOKENIZER, _CONFIG = "tokenizer.json", "tokenizer_config.json"
_SPECIAL_TOKENS, _ADDED_TOKENS = "special_tokens_map.json", "added_tokens.json"

_PLAIN_CLASSES = ("PreTrainedTokenizerFast", "TokenizersBackend")
_WITHOUT_EFFECT = {
    "backend",
    "chat_template",
    "clean_up_tokenization_spaces",
    "is_local",
    "local_files_only",
    "max_length",
    "model_input_names",
    "model_max_length",
    "name_or_path",
    "padding_side",
    "truncation_side",
}


def is_path(given: object) -> bool:
    return isinstance(given, str | bytes | os.PathLike)


class Pretrained:
    def __init__(self, given: Any) -> None:
        self._name = os.fsdecode(given)
        self._path = Path(os.path.expanduser(self._name))
        looks_like_hub_name = isinstance(given, str) and bool(_HUB_NAME.fullmatch(given))
        self._is_on_hub = looks_like_hub_name and not self._path.exists()
        self.is_file = not self._is_on_hub and not self._path.is_dir()

    def _read(self, name: str) -> str:
        if self._is_on_hub:
            path = Path(require("huggingface_hub").hf_hub_download(self._name, name))
        elif self.is_file:
            path = self._path if name == _TOKENIZER else self._path.with_name(name)
        else:
            path = self._path / name
        if path.stat().st_size > _MAX_FILE_MIB << 20:
            raise ValueError(f"{path} is over the limit of {_MAX_FILE_MIB} MiB")
        return path.read_text("utf-8-sig")

    @cached_property
    def _json(self) -> str:
        return self._read(_TOKENIZER)

    def _settings(self, name: str) -> dict[str, Any]:
        """Empty if there is no such file."""
        with suppress(FileNotFoundError, require("huggingface_hub.errors").EntryNotFoundError):
            return dict(json.loads(self._read(name)))
        return {}

    def _config(self) -> dict[str, Any]:
        """The config as transformers merges it: only an old one takes special_tokens_map.json."""
        config = self._settings(_CONFIG)
        if self.is_file or "added_tokens_decoder" in config:
            return config
        return config | self._settings(_SPECIAL_TOKENS)

    def _settings_beyond_the_file(self) -> list[str]:
        """The settings that may give other tokens than tokenizer.json alone would."""
        if self.is_file:
            return []
        settings = self._config()
        added = {
            token["content"]: token for token in json.loads(self._json).get("added_tokens", ())
        }
        keys = [key for key, value in settings.items() if not _is_in_file(key, value, added)]
        if not self._settings(_ADDED_TOKENS).keys() <= added.keys():
            keys.append(_ADDED_TOKENS)
        return keys

    def _is_all_in_the_file(self) -> bool:
        """Whether tokenizer.json suffices. A config.json may choose a class that changes it."""
        if self.is_file or self._is_on_hub:
            return self.is_file
        if (self._path / "config.json").exists() or not (self._path / _TOKENIZER).exists():
            return False
        return not self._settings_beyond_the_file()

    def from_transformers(self) -> Any:
        """Returns AutoTokenizer's tokenizer, or None if transformers is not needed or installed."""
        if self._is_all_in_the_file():  # which spares an import of some seconds
            return None
        try:
            import_module("transformers")
        except ImportError:
            return None
        return self.auto_tokenizer()

    def auto_tokenizer(self) -> Any:
        auto = import_module("transformers").AutoTokenizer
        place = self._name if self._is_on_hub else self._path
        loaded = auto.from_pretrained(place, trust_remote_code=False)
        if not hasattr(loaded, "backend_tokenizer"):
            raise ValueError(f"its class, {type(loaded).__name__}, is not a fast tokenizer")
        # From a model's folder with no tokenizer in it, transformers makes an empty one.
        if len(loaded.get_vocab().keys() - loaded.get_added_vocab().keys()) < 2:
            raise ValueError("it has no vocabulary")
        return loaded

    def checked_json(self) -> str:
        """Returns tokenizer.json's text. Raises ValueError if other settings may change tokens."""
        if changing := self._settings_beyond_the_file():
            raise ValueError(
                f"its settings ({', '.join(changing)}) may change its tokens, and only "
                f"transformers can apply them: install that. To use its {_TOKENIZER} alone, give "
                "the path of that file"
            )
        return self._json

    def declared_end(self) -> Any:
        try:
            return _content(self._config().get("eos_token"))
        except Exception as error:
            problem = f"cannot read the {_CONFIG} of {self._name!r}: {error}"
            raise SpecError(f"{problem}. With eos_token=, it is not needed") from error


def _content(token: Any) -> Any:
    return token.get("content") if isinstance(token, dict) else token


def _is_in_file(key: str, value: Any, added: dict[str, Any]) -> bool:
    """Whether a tokenizer.json with those added tokens is known to do what a setting asks."""
    if key == "tokenizer_class":
        return value in _PLAIN_CLASSES
    if key == "added_tokens_decoder":
        return all(
            {**token, "id": int(number)} == added.get(token["content"])
            for number, token in value.items()
        )
    if key.endswith("_special_tokens") and isinstance(value, list | dict):
        tokens = value.values() if isinstance(value, dict) else value
        return all(_content(token) in added for token in tokens)
    if key.endswith("_token") and isinstance(value, str | dict):
        return _content(value) in added
    return value is None or key in _WITHOUT_EFFECT
