"""
Is one of my channels saturated, and can I get it back?
=======================================================

An amplifier near its limit flattens large deflections, and the trace still looks like EEG.
`~mne_nlbsp.Linearizer` finds such a channel from how the others predict it.
"""

# %%
# Bend a real channel
# -------------------
# To know the truth, we saturate Cz of a sound recording ourselves.
import matplotlib.pyplot as plt
import mne
import numpy as np

import mne_nlbsp as nl

mne.set_log_level("warning")
truth = nl.datasets.fetch_eeg()
raw = truth.copy().apply_function(nl.datasets.saturate, "Cz", at=1.2)

# %%
# Find it
# -------
# Fit before any filter or new reference, which would blur the bend. ``low`` and ``high`` are the
# amplifier's gain in each tail, over its gain in the middle.
linearizer = nl.Linearizer().fit(raw)
print(linearizer.evidence_.sort_values("low").head().round(2))
linearizer.plot_curves()

# %%
# Straighten it
# -------------
# The result is in volts, and all other channels stay bit for bit the same.
fixed = linearizer.apply(raw)

figure, axes = plt.subplots(figsize=(9, 3), layout="constrained")
styles = {"true": {"color": "0.75", "linewidth": 4}, "recorded": {}, "straightened": {}}
for (label, style), own in zip(styles.items(), (truth, raw, fixed), strict=True):
    error = np.std(own.get_data("Cz", units="uV") - truth.get_data("Cz", units="uV"))
    part = own.copy().crop(20, 23)
    label += f" (off by {error:.1f} µV)" * (own is not truth)
    axes.plot(20 + part.times, part.get_data("Cz", units="uV")[0], label=label, **style)
axes.set(xlabel="Seconds", ylabel="Cz, µV")
figure.legend(loc="outside upper center", ncols=3)

# %%
# When it will not help
# ---------------------
# Hard clipping loses the signal, so those spans are only annotated. A channel that the others do
# not predict gets the verdict "cannot tell". Noise that is added after the saturation grows when
# the tails are stretched, and data that are already filtered hide the bend.
#
# With your own file
# ------------------
# Set ``raw = mne.io.read_raw("yours.edf")``, as it was stored, and start at "Find it". Or::
#
#     mne-nlbsp linearize yours.edf --out out
