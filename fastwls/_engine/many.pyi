from typing import Any

from numpy.typing import NDArray

from fastwls._engine.rows import Rows
from fastwls._engine.solution import Solution
from fastwls._types import Floats

def fit_many(
    rows: Rows,
    table: dict[str, Any],
    *,
    intercept: bool,
    rule: int,
    output: int,
    first: int,
    count: int,
    longest: int,
    shape: NDArray[Any] | None = ...,
    strides: NDArray[Any] | None = ...,
    starts: NDArray[Any] | None = ...,
    stops: NDArray[Any] | None = ...,
    order: NDArray[Any] | None = ...,
    span: int = ...,
    min_obs: float = ...,
    ahead: bool = ...,
) -> None: ...
def fit_responses(
    design: Solution,
    rows: Rows,
    responses: NDArray[Any],
    shifts: Floats,
    *,
    powers: Floats | None = ...,
    params: NDArray[Any] | None = ...,
    rule: int = ...,
    top_leverage: float = ...,
    fingerprints: bool = ...,
) -> tuple[Floats, Any, Any]: ...
def window_starts(times: NDArray[Any], bounds: NDArray[Any], span: float) -> NDArray[Any]: ...
