"""Each function returns a matplotlib figure in the current style, or None without its data.

All but the audit's and the sweeps' take what `load_results` gives, runs from `train`, or a
dict from labels to such runs.
"""

from reinforce_lab.report.figures.audits import audit, mechanism
from reinforce_lab.report.figures.critic import advantages, scene
from reinforce_lab.report.figures.sweeps import sweep, sweep_curves
from reinforce_lab.report.figures.training import probe, recorded, returns, variance
