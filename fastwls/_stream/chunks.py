"""A fit over a source of chunks that can be read more than once."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass

from fastwls._errors import require
from fastwls._result.result import Result
from fastwls._stream.chunk import Chunk, Naming, Options
from fastwls._stream.passes import CLUSTERED, choose_streamed, fit_source
from fastwls._stream.steps import P, Seen, Step
from fastwls._stream.total import Moments, Total
from fastwls._types import Data, Missing, WeightType

MakeChunks = Callable[[], Iterable[Sequence[Data]]]
WAY_OF_IDS = "each chunk is (X, y, weights, ids)"


def fit_chunks(
    make_chunks: MakeChunks,
    *,
    intercept: bool | None = None,
    cov_type: str | None = None,
    weight_type: WeightType = "precision",
    missing: Missing = "raise",
    threads: int | None = None,
    progress: bool = False,
) -> Result:
    """Fit rows that do not fit in memory, as `fit` would on all of them.

    One pass serves a well-conditioned fit with the classical covariance. A robust covariance takes another,
    and a hard design a few more.

    Parameters
    ----------
    make_chunks : callable
        Called once for each pass. It returns an iterable of (X, y), (X, y, weights) or (X, y, weights, ids),
        each as for `fit`; weights may be None. Every pass must give the same rows in the same order,
        though it may cut them differently. Chunks may be empty, and may reuse one buffer.
    intercept : bool, optional
        True puts a constant first, and False takes X as it is. If it is left out, a constant must
        lie in the span of all the rows of X.
    cov_type : str, optional
        "nonrobust", "HC0" to "HC5", "HC4m", or "CR0" or "CR1" for the clusters that the ids name. A cluster may
        span chunks. The default is "nonrobust", or "HC1" for sampling weights.
    weight_type : {"precision", "frequency", "sampling"}
        Inverse variances, counts of repeated rows, or inverse probabilities of selection.
    missing : {"raise", "drop"}
        What a NaN, null or masked value does. "drop" gives its row zero weight.
    threads : int, optional
        The most threads to use; by default, all permitted cores.
    progress : bool
        Show a tqdm bar for each pass.

    Returns
    -------
    Result
        Detached: it holds no rows.

    Raises
    ------
    DataChangedError
        If a later pass gives other rows than the first.

    Examples
    --------
    >>> import fastwls
    >>> def make_chunks():
    ...     yield [1, 2], [2.1, 3.9], [1, 2]
    ...     yield [3, 4], [6.2, 7.8], [2, 1]
    >>> fastwls.fit_chunks(make_chunks, intercept=True, cov_type="HC3").params.round(3)
    array([0.085, 1.973])
    """
    if not callable(make_chunks):
        raise TypeError(
            f"make_chunks must be a function that gives the chunks for each pass, not a {type(make_chunks).__name__}: "
            "pass the generator function itself, or `lambda: chunks` for a list. For a single pass, use Accumulator."
        )
    options = Options(intercept, weight_type, missing, threads)
    choice = choose_streamed(cov_type, weight_type, WAY_OF_IDS)
    return fit_source(Chunks(make_chunks, options, cov_type and choice, progress), choice)


@dataclass
class Chunks:
    make_chunks: MakeChunks
    options: Options
    # The covariance that the caller named, if any.
    named: str | None
    progress: bool
    passes: int = 0
    # In the last pass.
    rows: int | None = None
    advice = "make_chunks must start afresh, and give the same rows in the same order, each time that it is called."

    def first_pass(self) -> Seen[Moments]:
        total, marks = Total(self.options), 0

        def add(chunk: Chunk) -> None:
            nonlocal marks
            marks += total.add(chunk.rows, chunk.origin)

        rows = self.visit(add)
        return Seen(total.moments(), rows, marks % 2**64)

    def next_pass(self, step: Step[P]) -> Seen[P]:
        total: Seen[P] = Seen()

        def add(chunk: Chunk) -> None:
            nonlocal total
            total = total.merge(Seen.of(step, chunk))

        self.visit(add)
        return total

    def visit(self, add: Callable[[Chunk], None]) -> int:
        """Hand over each chunk that has rows, and count the rows."""
        self.passes += 1
        origin, bar = 0, None
        with ExitStack() as stack:
            if self.progress:
                tqdm = require("tqdm.auto", "progress").tqdm
                bar = stack.enter_context(
                    tqdm(desc=f"pass {self.passes}", total=self.rows, unit=" rows", unit_scale=True)
                )
            for number, item in enumerate(self.make_chunks()):
                with Naming("chunk", number):
                    X, y, weights, ids = self.unpack(item)
                    if (rows := self.options.read(X, y, weights)) is None:
                        continue
                    self.check_ids(ids)
                    add(Chunk(rows, ids, origin))
                origin += rows.count
                if bar is not None:
                    bar.update(rows.count)
        self.rows = origin
        return origin

    @staticmethod
    def unpack(item: object) -> tuple[Data, ...]:
        if not isinstance(item, tuple | list) or not 2 <= len(item) <= 4:
            came = f"{len(item)} items" if isinstance(item, tuple | list) else f"a {type(item).__name__}"
            raise TypeError(f"a chunk must be a tuple (X, y), (X, y, weights) or (X, y, weights, ids), not {came}")
        return (*item, None, None)[:4]

    def check_ids(self, ids: Data) -> None:
        if ids is None and self.named in CLUSTERED:
            raise ValueError(f"cov_type={self.named!r} needs cluster ids: {WAY_OF_IDS}")
        if ids is not None and self.named is None:
            raise ValueError("it has cluster ids, but cov_type is not set: pass 'CR1' to use them, or name another")
