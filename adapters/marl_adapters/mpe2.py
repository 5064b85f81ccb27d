"""The ids of mpe2's scenarios, which are PettingZoo parallel environments."""

import importlib
import importlib.util
import pkgutil
import re
from functools import partial
from typing import Any

from marl_envs import Family
from marl_envs.families import match_name, require


def _names() -> list[str]:
    require("mpe2", "pip install mpe2")
    package = importlib.util.find_spec("mpe2")
    modules = pkgutil.iter_modules(package.submodule_search_locations if package else [])
    return [module.name for module in modules if re.search(r"_v\d+$", module.name)]


def _make(name: str, /, **kwargs: Any) -> Any:
    return importlib.import_module(f"mpe2.{name}").parallel_env(**kwargs)


FAMILY = Family(names=_names, find=lambda name: partial(_make, match_name("mpe2", name, _names())))
