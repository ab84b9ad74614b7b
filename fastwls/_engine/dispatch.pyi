from typing import Any

LIMITS: dict[str, Any]
VARIABLE: str
SUPPORTED: tuple[str, ...]

def select(name: str) -> None: ...
def selected() -> tuple[str, int, int]: ...
