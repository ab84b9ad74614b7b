from collections.abc import Callable
from typing import Any

from numpy.typing import NDArray

from fastwls._engine.rows import Rows
from fastwls._types import Floats, State

RULES: dict[str, int]
MEAT_RULES: dict[str, int]
OUTPUTS: dict[str, int]

class Solution:
    columns: int
    params: Floats
    errors: Floats
    size: int
    intercept: bool
    rank: int
    nobs: int
    df_resid: int
    ssr: float
    explained: float
    scale: float
    log_weight: float
    total_weight: float
    centred: bool
    exact: bool
    regular: bool
    refined: bool
    passes: int
    fingerprint: int
    constant: int
    constant_is_dependent: bool
    start: int
    def arrays(self) -> dict[str, Floats]: ...
    def state(self) -> State: ...
    def in_coordinates(self, name: str) -> Floats: ...
    def coefficient_map(self) -> Floats: ...
    def classical_meat(self) -> Floats: ...
    def triangle(self) -> Floats: ...
    def robust(self, rows: Rows, rule: int) -> tuple[Floats, Floats, Floats | None, Floats | None]: ...
    def errors_from(self, meat: Floats, undefined: Floats | None) -> tuple[Floats, bool]: ...
    def meat(
        self, rows: Rows, rule: str, *, after: Floats | None = ..., multiplier: Any = ..., top_leverage: float = ...
    ) -> tuple[Floats, int, float]: ...
    def per_row(self, rows: Rows, output: str, *, after: Floats | None = ..., multiplier: Any = ...) -> Floats: ...
    def fitted(self, rows: Rows) -> tuple[Floats, bool]: ...
    def predict_plain(self, X: Any, threads: int | None) -> Floats | None: ...
    def limits(
        self, rows: Rows, critical: Any, scale: float, after: Floats | None, noise: float, precisions: Any
    ) -> tuple[Floats, bool]: ...
    def group_sums(self, rows: Rows, codes: NDArray[Any], groups: int, *, grams: bool = ...) -> Floats: ...
    def moving_sums(self, rows: Rows, lags: int, *, after: Floats | None = ...) -> Floats: ...
    def products(self, rows: Rows) -> Floats: ...
    def measure(self, rows: Rows, response_only: bool, unit: bool) -> Floats: ...

def restore_solution(state: State) -> Solution: ...
def solve(rows: Rows, intercept: bool | None, as_chunk: bool = ..., origin: int = ...) -> Solution: ...
def solve_moments(
    gram: Floats,
    shift: Floats,
    *,
    start: int,
    constant: int,
    nobs: float,
    log_weight: float,
    sampling: bool,
    noise: float,
    measure: Callable[[Solution, bool, bool], Floats],
) -> Solution: ...
