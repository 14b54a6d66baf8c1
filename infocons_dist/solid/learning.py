"""A model from views of known pose."""

from typing import Any


def learn(examples: Any, camera: Any, noise: float) -> dict[str, Any]:
    raise NotImplementedError
