"""What a result knows beside its numbers and apart from its rows."""

from dataclasses import dataclass, fields, replace
from typing import Any, Self

from fastwls._engine.rows import Rows
from fastwls._result.transform import Transform
from fastwls._types import State

# Parts that may refer to the fitted rows.
PARTS = ("variance", "encoding")


@dataclass(frozen=True)
class Model:
    # Of X's columns, if it came with names.
    names: tuple[str, ...] | None
    weight_type: str
    weighted: bool
    missing: str = "raise"
    transform: Transform | None = None
    # A fitted variance function: .state() .detach() .describe() .parameters .estimate(choice, rows, solution)
    variance: Any = None
    # How a formula makes X from new data: .state() .detach() .formula .design(data) .column(name)
    encoding: Any = None

    @classmethod
    def of(cls, rows: Rows, **parts: Any) -> Self:
        return cls(rows.names, rows.weight_type, rows.weights is not None, rows.missing, **parts)

    @property
    def shape_parameters(self) -> int:
        """Estimated parameters beside the coefficients and the scale."""
        return bool(self.transform and self.transform.estimated) + (self.variance.parameters if self.variance else 0)

    def detach(self) -> Self:
        """This model with nothing that grows with the rows."""
        if self.variance is None and self.encoding is None:
            return self
        return replace(self, **{name: getattr(self, name).detach() for name in PARTS if getattr(self, name)})

    def state(self) -> State:
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        return values | {name: values[name].state() for name in ("transform", *PARTS) if values[name] is not None}

    @classmethod
    def restore(cls, state: State, variance: Any = None) -> Self:
        """A variance function holds a model itself, so the caller restores it."""
        parts = {"variance": variance, "transform": state["transform"] and Transform.restore(state["transform"])}
        if state["encoding"]:
            from fastwls._input.encoding import restore  # late, since it needs narwhals

            parts["encoding"] = restore(state["encoding"])
        return cls(**state | parts)
