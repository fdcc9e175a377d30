import pandas as pd
import pytest

from reportgen.data.table import column_like, stack


@pytest.mark.parametrize(
    ("dtype", "values", "widened"),
    [
        ("int8", [1], "int8"),
        ("float64", ["new"], "object"),
        ("int8", [300], "int64"),
        ("int64", [1.5], "float64"),
        ("int64", [None], "float64"),
        ("Int64", [None], "Int64"),
    ],
)
def test_a_column_widens_only_where_it_must(dtype, values, widened):
    pd.testing.assert_series_equal(column_like(pd.Series([1], dtype=dtype), values), pd.Series(values, dtype=widened))


def test_stacked_categories_keep_their_codes():
    parts = [
        pd.DataFrame({"a": pd.Categorical(cells, levels)})
        for cells, levels in ((["y"], ["y", "x"]), (["z"], ["y", "x", "z"]))
    ]
    assert stack(parts)["a"].cat.codes.tolist() == [0, 2]
