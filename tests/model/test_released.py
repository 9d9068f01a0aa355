"""What each release stored opens, and answers as it did there."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest
from fixtures import write
from numpy.testing import assert_allclose, assert_array_equal

import nltfast as nlt

FIXTURES = Path(write.__file__).parent
STORED = sorted([*FIXTURES.glob("release-*/*.pickle"), *FIXTURES.glob("release-*/*.npz")])

# The stored fits repeat their warnings, and the new rows have a new level.
pytestmark = pytest.mark.filterwarnings(
    "ignore::nltfast.ExtrapolationWarning", "ignore::nltfast.AccuracyWarning"
)


def opened(path):
    if path.suffix == ".pickle":
        return pickle.loads(path.read_bytes())
    return nlt.load(path, maps=np.square if path.stem == "function" else None)


def assert_answers_as_released(path, stored):
    expected = json.loads(path.with_name("expected.json").read_text())[path.stem]
    found = write.answers(path.stem, stored)
    for question, answer in expected.items():
        if np.asarray(answer).dtype.kind == "f":
            assert_allclose(found[question], answer, rtol=1e-9, atol=1e-12, err_msg=question)
        else:
            assert_array_equal(found[question], answer, err_msg=question)


@pytest.mark.parametrize("path", STORED, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_it_answers_as_it_did(path):
    assert_answers_as_released(path, opened(path))


@pytest.mark.parametrize("name", write.checkpointed_fits(None))
def test_a_checkpoint_resumes(name, tmp_path):
    path = tmp_path / "job"
    path.write_bytes((FIXTURES / "release-0.2" / f"{name}.checkpoint").read_bytes())
    resumed, unbroken = (write.checkpointed_fits(each)[name]() for each in (path, None))
    assert_allclose(getattr(resumed, "best", resumed).w, getattr(unbroken, "best", unbroken).w)
    assert not path.exists()
