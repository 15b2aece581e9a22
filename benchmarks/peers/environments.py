"""Install each product in its own virtual environment, outside the checkout."""

import os
import subprocess
import sys
from pathlib import Path

from platformdirs import user_cache_dir

from tests.support.install import REPOSITORY_ROOT

ENVIRONMENTS_DIRECTORY = Path(os.environ.get("BENCH_ENVIRONMENTS") or user_cache_dir("compass-benchmarks"))
PACKAGES = {
    "mlflow": ["mlflow==3.19.0"],
    "phoenix": ["arize-phoenix==20.26.1", "opentelemetry-sdk==1.44.0"],
    "inspect": ["inspect-ai==0.3.299"],
    # The last release of Anthropic's SDK that included a tokenizer.
    "tokenizer": ["anthropic==0.38.0", "tokenizers==0.20.3"],
    "compass": ["--requirement", str(REPOSITORY_ROOT / "requirements.txt"), str(REPOSITORY_ROOT)],
}


def prepare_environment(name):
    """Return the virtual environment for `name`. Peers are installed once; Compass is reinstalled from the checkout."""
    directory = ENVIRONMENTS_DIRECTORY / name
    if name == "compass" or not (directory / "installed").exists():
        subprocess.run([sys.executable, "-m", "venv", "--clear", "--without-pip", directory], check=True)
        pip = [sys.executable, "-m", "pip", "--python", directory / "bin/python", "install", "--quiet"]
        subprocess.run([*pip, *PACKAGES[name]], check=True)
        (directory / "installed").touch()
    # Phoenix binds its gRPC port to all interfaces, regardless of its host setting.
    for server_module in directory.glob("lib/*/site-packages/phoenix/server/grpc_server.py"):
        server_module.write_text(server_module.read_text().replace("[::]:", "127.0.0.1:"))
    return directory
