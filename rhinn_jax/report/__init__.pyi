from .canvas import save_figure as save_figure
from .comparison_figures import tests_figure as tests_figure
from .discovery_figures import overview_figure as overview_figure
from .discovery_figures import report_figures as report_figures
from .page import write_report as write_report
from .protocol_figures import flow_curve_figure as flow_curve_figure
from .protocol_figures import moduli_figure as moduli_figure
from .protocol_figures import response_figure as response_figure
