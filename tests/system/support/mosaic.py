"""Imports mosaicml-streaming from where ./dev puts it."""

import importlib
import os
import sys
from types import SimpleNamespace

# It imports these for its text datasets and for isinstance(), and they are large.
UNUSED = {
    "transformers.models.auto.tokenization_auto": "AutoTokenizer",
    "transformers.feature_extraction_utils": "BatchFeature",
    "transformers.tokenization_utils_base": "BatchEncoding",
}


def import_streaming():
    if "streaming" not in sys.modules:
        sys.path.append(os.environ["FEEDD_TEST_STREAMING"])
        for module, name in UNUSED.items():
            sys.modules[module] = SimpleNamespace(**{name: type(name, (), {})})
        importlib.import_module("streaming")
        for module in UNUSED:
            del sys.modules[module]
    return sys.modules["streaming"]
