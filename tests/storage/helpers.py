import io
import zipfile

import numpy as np
import pandas as pd

import codanb as cb


def to_bytes(fit):
    cb.save(fit, file := io.BytesIO())
    return file.getvalue()


def from_bytes(content):
    return cb.load(io.BytesIO(content))


def reloaded(fit):
    return from_bytes(to_bytes(fit))


def members(content):
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def zipped(contents, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(file := io.BytesIO(), "w", compression) as archive:
        for name, content in contents.items():
            archive.writestr(name, content)
    return file.getvalue()


def assert_identical(ours, theirs):
    assert type(ours) is type(theirs) or isinstance(ours, float) and isinstance(theirs, float)
    if isinstance(ours, dict):
        assert list(ours) == list(theirs)
        for key in ours:
            assert_identical(ours[key], theirs[key])
    elif isinstance(ours, pd.DataFrame):
        pd.testing.assert_frame_equal(ours, theirs, check_exact=True)
    elif isinstance(ours, pd.Series):
        pd.testing.assert_series_equal(ours, theirs, check_exact=True)
    else:
        np.testing.assert_equal(ours, theirs)
