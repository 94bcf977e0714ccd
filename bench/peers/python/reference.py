"""Usage: reference.py INPUTS OUTPUTS. The right answer to each input, run alone with no server."""

import json
import sys
from pathlib import Path

from peer_model import Model, to_json

model = Model()
inputs = json.loads(Path(sys.argv[1]).read_text())
Path(sys.argv[2]).write_bytes(to_json([model([one])[0] for one in inputs]))
