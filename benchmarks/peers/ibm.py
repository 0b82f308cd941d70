"""IBM's Graph Feature Preprocessor. It has no build past Python 3.12, so uv runs this file in a process of its own."""

import json
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

ENVIRONMENT = ["--no-project", "--python", "3.12", "--with", "snapml==1.17.2"]


def preprocess(rows: np.ndarray, settings: dict, batch: int) -> tuple[float, np.ndarray]:
    """The CPU seconds that it took on one thread, and the last batch's features."""
    with TemporaryDirectory() as folder:
        np.save(file := Path(folder, "rows.npy"), rows)
        command = [sys.executable, "-m", "uv", "run", "--quiet", *ENVIRONMENT, "python", "-P", __file__]
        return float(subprocess.check_output([*command, file, json.dumps(settings), str(batch)])), np.load(file)


def _transform(file: str, settings: dict, batch: int) -> None:
    from snapml import GraphFeaturePreprocessor

    rows, preprocessor = np.load(file), GraphFeaturePreprocessor()
    preprocessor.set_params(settings | {"num_threads": 1})
    started = time.process_time()
    for start in range(0, len(rows), batch):
        features = preprocessor.transform(rows[start : start + batch])
    print(time.process_time() - started)
    np.save(file, features)


if __name__ == "__main__":
    _transform(sys.argv[1], json.loads(sys.argv[2]), int(sys.argv[3]))
