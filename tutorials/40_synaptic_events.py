"""
What does the average synaptic event look like?
===============================================

Find the synaptic currents in a patch-clamp recording (Winchester et al. 2024) with no template or
threshold, and average them as MNE Epochs.
"""

# %%
# Find the events
# ---------------
# The recording has a test pulse every 10 s. A BAD annotation keeps each one out.
import matplotlib.pyplot as plt
import mne
import numpy as np

import mne_nlbsp as nl

mne.set_log_level("warning")
raw = nl.datasets.fetch_synaptic()
raw.set_annotations(mne.Annotations([1.6, 11.6, 21.6], 0.1, "BAD test pulse"))

spikes = nl.deconvolve_spikes(raw, kind="synaptic")
print(f"{len(spikes.events) / raw.duration:.1f} events per second")
spikes.plot(raw, duration=1.5)

# %%
# Cut Epochs
# ----------
# Each annotation is at an event's onset, and brings its amplitude into the Epochs' metadata.
raw.set_annotations(spikes.annotations)
epochs = mne.Epochs(raw, tmin=-0.005, tmax=0.025, preload=True)

median = spikes.events.amplitude.median()
figure, (shapes, sizes) = plt.subplots(1, 2, figsize=(9, 3.2), layout="constrained")
for label, query in (
    ("larger half", f"amplitude < {median}"),
    ("smaller half", f"amplitude >= {median}"),
):
    shapes.plot(1000 * epochs.times, epochs[query].average("misc").data[0], label=label)
shapes.set(xlabel="ms from the onset", ylabel="Current, as stored")
shapes.legend()
sizes.hist(np.abs(spikes.events.amplitude), 30)
sizes.set(xlabel="Amplitude", ylabel="Events")

# %%
# When it will not help
# ---------------------
# One waveform is learned for each channel, so a mixture of fast and slow currents, or of inward and
# outward ones, needs a run for each, with ``time_scale`` or ``polarity``. Events under about five
# noise deviations are missed, which cuts off the lower end of the histogram.
#
# With your own file
# ------------------
# Wrap your samples as ``mne.io.RawArray(trace[None], mne.create_info(1, sfreq))``, and annotate
# your own test pulses. The command reads Axon files directly::
#
#     mne-nlbsp spikes yours.abf --kind synaptic --out out
