"""The subcommands of `rhinn`."""

from .discover import demo, discover
from .draw import draw
from .export import export
from .fit import fit
from .predict import predict
from .read import read
from .simulate import simulate
from .sweep import sweep
from .usage import application

app = application(
    *(demo, discover, fit, predict, simulate, export, draw, read, sweep),
    help="Turn a rheometer's files into a closed-form constitutive equation.",
)
