"""Every kind of actor that lives in a partition: runs, and each Resident that a package's residents.py lists."""

import importlib
import importlib.util
import pkgutil

import actors
from actors.partitions.resident import Resident
from actors.runs.registry import Runs


def all_residents() -> list[type[Resident]]:
    residents: list[type[Resident]] = [Runs]
    for package in pkgutil.iter_modules(actors.__path__, "actors."):
        if package.ispkg and importlib.util.find_spec(f"{package.name}.residents"):
            residents += importlib.import_module(f"{package.name}.residents").RESIDENTS
    return residents
