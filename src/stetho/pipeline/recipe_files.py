"""Reading a recipe by name or path, with its profile and overrides."""

import difflib
import tomllib
import typing
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from stetho.errors import UsageError
from stetho.pipeline.recipe import Recipe

_BUNDLED = Path(__file__).with_name("recipes")


def load_recipe(
    name: str, *, profile: str = "standard", overrides: Mapping[str, object] | None = None
) -> Recipe:
    """Read a recipe. `overrides` maps dotted keys, such as `training.epochs`, to values."""
    content = _read(name)
    profiles = {"standard": {}} | content.pop("profiles", {})
    if profile not in profiles:
        raise UsageError(f"{name}: there is no profile {profile!r}. {_nearest(profile, profiles)}")
    content = _merge(content, profiles[profile])
    for key, value in (overrides or {}).items():
        change: Any = value
        for part in reversed(key.split(".")):
            change = {part: change}
        content = _merge(content, change)
    try:
        return Recipe.model_validate(content)
    except ValidationError as error:
        raise UsageError(f"{name}: {_explain(error)}") from error


def parse_override(text: str) -> tuple[str, object]:
    """Read `key=value`, where the value is TOML or a bare word."""
    key, equals, value = text.partition("=")
    if not equals:
        raise UsageError(f"--set {text}: write key=value, as in training.epochs=5.")
    try:
        return key.strip(), tomllib.loads(f"value = {value}")["value"]
    except tomllib.TOMLDecodeError:
        return key.strip(), value.strip()


def _read(name: str) -> dict[str, Any]:
    bundled = {path.stem: path for path in _BUNDLED.glob("*.toml")}
    path = bundled.get(name, Path(name))
    if not path.is_file():
        raise UsageError(f"{name}: no such recipe or file. {_nearest(name, bundled)}")
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError as error:
        raise UsageError(f"{name}: the file is not UTF-8 text. Save it as UTF-8.") from error
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"{name}: this is not valid TOML: {error}.") from error


def _merge(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for key, value in changes.items():
        nested = isinstance(value, dict) and isinstance(base.get(key), dict)
        merged[key] = _merge(base[key], value) if nested else value
    return merged


def _explain(error: ValidationError) -> str:
    # A misspelt key also leaves the right one missing; the misspelling is the cause.
    problem = min(error.errors(), key=lambda problem: problem["type"] != "extra_forbidden")
    path = [str(part) for part in problem["loc"]]
    if problem["type"] == "extra_forbidden":
        return f"there is no key {'.'.join(path)}. {_nearest(path[-1], _keys(path[:-1]))}"
    return ": ".join(filter(None, [".".join(path), problem["msg"]])) + "."


def _keys(path: Sequence[str]) -> Iterable[str]:
    section: type[BaseModel] = Recipe
    for part in path:
        section = typing.cast("type[BaseModel]", section.model_fields[part].annotation)
    return section.model_fields


def _nearest(word: str, choices: Iterable[str]) -> str:
    if close := difflib.get_close_matches(word, list(choices), n=1):
        return f"Did you mean {close[0]}?"
    return f"Choose from: {', '.join(sorted(choices))}."
