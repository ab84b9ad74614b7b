"""The stored form of a result: plain containers and arrays, under a format version."""

from fastwls._engine.rows import Rows
from fastwls._result.model import Model
from fastwls._types import State

FORMAT = 1
ROW_ARGUMENTS = ("X", "y", "weights", "missing", "weight_type", "threads")
ROW_NOTES = ("names", "fingerprint")


def check_format(state: State, what: str, newest: int) -> None:
    version = state.get("format") if isinstance(state, dict) else None
    if not isinstance(version, int) or version < 1:
        raise ValueError(f"this is not a stored {what}, or it is damaged: it has no format version")
    if version > newest:
        raise ValueError(
            f"this {what} was stored in format {version}, but this fastwls reads up to {newest}: upgrade it"
        )


def rows_state(rows: Rows) -> State:
    return {name: getattr(rows, name) for name in (*ROW_ARGUMENTS, *ROW_NOTES, "labels")}


def restore_rows(state: State) -> Rows:
    rows = Rows(*(state[name] for name in ROW_ARGUMENTS))
    for name in (*ROW_NOTES, "labels"):
        setattr(rows, name, state[name])
    return rows


def restore_model(state: State) -> Model:
    from fastwls._result.variance import restore  # late, to keep `import fastwls` quick

    return Model.restore(state, state["variance"] and restore(state["variance"]))
