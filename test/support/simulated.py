"""A model that echoes its inputs, and takes the time or does the harm that it is told to."""

import json
import os
import time

EXAMPLES = []
hoard = []


def load(options):
    time.sleep(options.get("load_seconds", 0))
    if options.get("batches"):
        EXAMPLES.extend([{"n": -1}, {"n": -2}])
    return options


def predict(options, inputs):
    if "journal" in options:
        with open(options["journal"], "a") as journal:
            journal.write(json.dumps(inputs) + "\n")
    for item in inputs:
        while "gate" in item and not os.path.exists(item["gate"]):
            time.sleep(0.005)
        if item.get("crash"):
            os.abort()
        hoard.append(b"x" * item.get("leak_bytes", 0))
    time.sleep(options.get("batch_seconds", 0) + options.get("row_seconds", 0) * len(inputs))
    return inputs
