"""Runs the Triton server of nvidia-pytriton directly, which is quicker than through that package's proxy.

That build has only the Python backend. Triton's own ONNX Runtime backend is not on PyPI.
"""

import os
import shutil
import sys
import sysconfig
from pathlib import Path

from peer_model import BATCH, BATCH_WAIT_MS, IS_TEXT, PORT, WORKERS

packages = Path(sysconfig.get_path("purelib"))
triton = packages / "pytriton/tritonserver"
folder = Path("models/model")
(folder / "1").mkdir(parents=True)
shutil.copy(Path(__file__).with_name("triton_model.py"), folder / "1/model.py")
shutil.copy(Path(__file__).with_name("peer_model.py"), folder / "1")

# The package has a stub for each version of Python, and the backend looks for one beside itself.
backend = Path("backends/python")
backend.mkdir(parents=True)
for source in ("backends/python", f"python_backend_stubs/{sysconfig.get_python_version()}"):
    for file in (triton / source).iterdir():
        (backend / file.name).symlink_to(file)

kind, width = ("TYPE_STRING", 1) if IS_TEXT else ("TYPE_FP32", -1)
batching = f"dynamic_batching {{ max_queue_delay_microseconds: {BATCH_WAIT_MS * 1000} }}"
(folder / "config.pbtxt").write_text(f"""
backend: "python"
max_batch_size: {BATCH}
input {{ name: "input" data_type: {kind} dims: {width} }}
output {{ name: "output" data_type: TYPE_FP32 dims: -1 }}
instance_group {{ kind: KIND_CPU count: {WORKERS} }}
{batching if BATCH > 1 else ""}
""")

# The backend embeds its own interpreter, which finds this environment by the PATH.
os.environ["PATH"] = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
os.environ["LD_LIBRARY_PATH"] = f"{sysconfig.get_config_var('LIBDIR')}:{packages}/nvidia_pytriton.libs"
server = str(triton / "bin/tritonserver")
flags = {
    "model-repository": folder.parent.resolve(),
    "backend-directory": backend.parent.resolve(),
    "http-address": "127.0.0.1",
    "http-port": PORT,
    "allow-grpc": "false",
    "allow-metrics": "false",
    "disable-auto-complete-config": None,
}
os.execv(server, [server, *(f"--{name}={value}" if value else f"--{name}" for name, value in flags.items())])
