"""Each function returns a matplotlib figure in the current style, or None without its data.

All but the audit's and the sweeps' take what `load_results` gives, runs from `train`, or a
dict from labels to such runs. Given `ax`, a function draws only its main panel, and draws it there.
"""

from reinforce_lab.report.figures.audits import audit, mechanism
from reinforce_lab.report.figures.episode import scene
from reinforce_lab.report.figures.noise import probe, variance
from reinforce_lab.report.figures.signal import advantages
from reinforce_lab.report.figures.sweeps import sweep, sweep_curves
from reinforce_lab.report.figures.training import recorded, returns
