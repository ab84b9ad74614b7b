"""A formula's text as terms, and which of their factors lose a level to earlier terms. Both come from formulaic."""

import ast
import re
from functools import lru_cache
from types import CodeType
from typing import Any, TypeAlias

from fastwls._errors import require

# A factor is its text and how it is evaluated: "lookup", "python" or "literal".
Factor: TypeAlias = tuple[str, str]
Term: TypeAlias = tuple[Factor, ...]
# A block of columns: a scale, and the product of factors, each with whether it is reduced by one level.
Block: TypeAlias = tuple[float, tuple[tuple[str, bool], ...]]

QUOTED = re.compile(r"`([^`]*)`")


@lru_cache
def parse(formula: str, available: tuple[str, ...]) -> tuple[Factor, tuple[Term, ...], tuple[Factor, ...]]:
    """The response, the terms and their distinct factors. `available` is what a dot stands for."""
    formulaic = require("formulaic", "formula")
    try:
        parsed = formulaic.Formula.from_spec(formula, context={"__formulaic_variables_available__": available})
    except (formulaic.errors.FormulaicError, SyntaxError) as error:
        reason = re.sub(r"\x1b\[[\d;]*m", "", str(error).partition("\n")[0])
        raise ValueError(f"the formula {formula!r} cannot be read: {reason}") from None
    sides = getattr(parsed, "lhs", None), getattr(parsed, "rhs", None)
    if not all(isinstance(side, formulaic.SimpleFormula) for side in sides):
        raise ValueError(f"a formula has the form 'response ~ terms', with no '|' parts, unlike {formula!r}")
    left, right = ([tuple((f.expr, f.eval_method.value) for f in term.factors) for term in side] for side in sides)  # type: ignore[union-attr]
    if len(left) != 1 or len(left[0]) != 1:
        raise ValueError(f"the formula {formula!r} must have one response: put arithmetic inside I(...)")
    factors = dict.fromkeys(factor for term in right for factor in term if factor[1] != "literal")
    return left[0][0], tuple(right), tuple(factors)


@lru_cache
def blocks_of(terms: tuple[Term, ...], spanning: frozenset[str]) -> tuple[Block, ...]:
    """The blocks of a design of full rank, if the `spanning` factors' columns add up to a constant.

    That depends on no data, so formulaic is asked about two made-up rows. The intercept has no factors.
    """
    formulaic, types = require("formulaic", "formula"), require("formulaic.parser.types", "formula")
    pd = require("pandas", "formula")

    def stand_in(text: str, method: str) -> Any:
        return types.Factor(text, eval_method="literal" if method == "literal" else "lookup")

    sample = {text: pd.Categorical([0, 1]) if text in spanning else [0.0, 1.0] for term in terms for text, _ in term}
    formula = formulaic.SimpleFormula([types.Term(stand_in(*f) for f in term) for term in terms], _ordering="none")
    structure = formula.get_model_matrix(pd.DataFrame(sample), output="numpy").model_spec.structure
    return tuple(
        (float(block.scale), tuple((part.factor.expr, part.reduced) for part in block.factors))
        for term in structure
        for block in term.scoped_terms
    )


@lru_cache
def names_in(factor: Factor) -> tuple[frozenset[str], frozenset[str]]:
    """The names that a factor reads as values, and those that it calls."""
    text, method = factor
    if method != "python":
        return frozenset([text] if method == "lookup" else []), frozenset()
    nodes = list(ast.walk(ast.parse(QUOTED.sub("(0)", text))))
    calls = {node.func: node for node in nodes if isinstance(node, ast.Call) and isinstance(node.func, ast.Name)}
    values = {node.id for node in nodes if isinstance(node, ast.Name) and node not in calls}
    arguments = [argument for name, call in calls.items() if name.id == "Q" for argument in call.args]
    quoted = [str(argument.value) for argument in arguments if isinstance(argument, ast.Constant)]
    return frozenset([*values, *quoted, *QUOTED.findall(text)]), frozenset(name.id for name in calls)


@lru_cache
def plain_code(text: str) -> CodeType | None:
    """An expression compiled, if it quotes no name and calls only bare names and NumPy.

    formulaic would parse it again each time, in search of transforms that learn.
    """
    if "`" in text:
        return None
    called = (node.func for node in ast.walk(ast.parse(text)) if isinstance(node, ast.Call))
    known = all(isinstance(function, ast.Name) or ast.unparse(function).startswith("np.") for function in called)
    return compile(text, "<formula>", "eval") if known else None
