"""How much the Student-t model trusts each observation."""

from matplotlib.axes import Axes

from ..families.student_t import StudentTPosterior
from . import style


def plot_student_t_weights(posterior: StudentTPosterior, *, ax: Axes | None = None) -> Axes:
    """Each observation's expected weight against its value. Under a Normal, all would be 1.

    >>> import exactbayes as eb
    >>> posterior = eb.StudentT(df=4, base=eb.NormalGamma.flat()).update(eb.datasets.newcomb())
    >>> eb.plot_student_t_weights(posterior).get_xlabel()
    'time'
    """
    style.require("posterior", posterior, StudentTPosterior, "what StudentT.update(y) returns")
    table, weights = posterior._table, posterior.expected_weights().to_numpy()
    ax = style.open_axes(ax)
    ax.plot(
        table.values[:, 0],
        weights,
        "o",
        color=style.BLUE,
        markersize=5,
        alpha=0.7,
        clip_on=False,
        rasterized=len(weights) > style.MANY,
        label="under the Student-t",
    )
    ax.axhline(1, color=style.GREY, linestyle="--", label="under a Normal")
    style.stand_on_zero(ax, max(weights.max(), 1))
    return style.finish(ax, style.name_of(table.columns), "expected weight")
