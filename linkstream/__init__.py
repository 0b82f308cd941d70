"""Real-time graph features from payment streams. Each name is imported at its first use, as torch takes seconds."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from linkstream.schemas.errors import LinkstreamError

if TYPE_CHECKING:
    from linkstream.api.commands import backfill, explain, features, groups, score, similar, simulate, train
    from linkstream.api.evaluating import evaluate, evaluate_static
    from linkstream.encoders.model import Model
    from linkstream.schemas.settings import Settings
    from linkstream.streams.reader import Reader

__all__ = [
    "LinkstreamError",
    "Model",
    "Reader",
    "Settings",
    "backfill",
    "evaluate",
    "evaluate_static",
    "explain",
    "features",
    "groups",
    "score",
    "similar",
    "simulate",
    "train",
]
_MODULES = {"Model": "encoders.model", "Reader": "streams.reader", "Settings": "schemas.settings"}
_MODULES |= dict.fromkeys(("evaluate", "evaluate_static"), "api.evaluating")


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'linkstream' has no attribute {name!r}")
    return getattr(import_module(f"linkstream.{_MODULES.get(name, 'api.commands')}"), name)


def __dir__() -> list[str]:
    return __all__
