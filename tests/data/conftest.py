import pytest

from reportgen.data.load import Wanted, load_table
from reportgen.schema import spec as schema


@pytest.fixture
def write(tmp_path):
    def write(content, name="loans.csv"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


@pytest.fixture
def load(write):
    """Loads CSV content, a path or a frame. Keywords are keys of `data`; `typed` is `features`."""

    def load(source, typed=None, wanted=None, **data):
        source = write(source) if isinstance(source, str | bytes) else source
        features = {name: schema.FeatureSpec(**keys) for name, keys in (typed or {}).items()}
        return load_table(source, schema.DataSpec(**data), features, wanted or Wanted())

    return load
