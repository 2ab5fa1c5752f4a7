"""Prints what TensorBoard's own reader finds in a folder, as JSON."""

import json
import sys

from tensorboard.backend.event_processing.event_accumulator import STORE_EVERYTHING_SIZE_GUIDANCE, EventAccumulator

events = EventAccumulator(sys.argv[1], size_guidance=STORE_EVERYTHING_SIZE_GUIDANCE).Reload()
tags = events.Tags()
scalars = {tag: [[event.step, event.value] for event in events.Scalars(tag)] for tag in tags["scalars"]}
histograms = {
    tag: [{"step": event.step, **vars(event.histogram_value)} for event in events.Histograms(tag)]
    for tag in tags["histograms"]
}
json.dump({"scalars": scalars, "histograms": histograms}, sys.stdout)
