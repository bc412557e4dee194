"""Rules with time lags, from sensor streams and network flows."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from lagrules.api import frequent_episodes as frequent_episodes
    from lagrules.api import mine as mine
    from lagrules.api import occurrences as occurrences
    from lagrules.backtesting import backtest as backtest
    from lagrules.client import RuleClient as RuleClient
    from lagrules.flows.api import frequent_itemsets as frequent_itemsets
    from lagrules.flows.api import mine_flows as mine_flows
    from lagrules.miner import Miner as Miner
    from lagrules.models.errors import InputError as InputError
    from lagrules.models.errors import LagrulesError as LagrulesError

# Numba, Polars and the Kafka clients take a second to import, so each name is loaded when it is first used.
_MODULES = {
    "InputError": "models.errors",
    "LagrulesError": "models.errors",
    "Miner": "miner",
    "RuleClient": "client",
    "backtest": "backtesting",
    "frequent_episodes": "api",
    "frequent_itemsets": "flows.api",
    "mine": "api",
    "mine_flows": "flows.api",
    "occurrences": "api",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'lagrules' has no attribute {name!r}")
    return getattr(import_module(f"lagrules.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
