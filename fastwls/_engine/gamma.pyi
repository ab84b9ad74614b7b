from fastwls._engine.rows import Rows
from fastwls._engine.solution import Solution
from fastwls._types import Floats

def descend(basis: Solution, squares: Rows, c: Floats) -> bool: ...
