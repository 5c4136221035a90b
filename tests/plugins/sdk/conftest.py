import numpy as np
import pytest

from support import program, run


@pytest.fixture
def convert(tmp_path):
    def call(direction, kind, values):
        run(program("sdk-convert"), direction, kind, tmp_path / "out", stdin=values.tobytes())
        return np.fromfile(tmp_path / "out", np.uint16 if direction == "encode" else np.float32)

    with np.errstate(all="ignore"):
        yield call
