"""Files and frames that several tests read."""

import numpy as np
import pandas as pd

CLEAN = "name,income,age,owner\nAnn,1200.5,31,True\nBo,,45,False\nCy,-3.25,52,True\n"
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")
RESAVED = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "decimal commas": SEMICOLONS,
    "sep line": "sep=;\n" + SEMICOLONS,
    "title": "Loans, fourth quarter\n\n\n" + CLEAN,
    "padded title": "Loans;;;\nExported;2026-01-31;;\n;;;\n" + SEMICOLONS,
    "two-line title": '"Loans\nof the quarter"\n' + CLEAN,
    "empty rows": CLEAN.replace("Bo", "\n,,,\n  \nBo") + ",,,\n\n",
    "index": ",name,income,age,owner\n0,Ann,1200.5,31,True\n1,Bo,,45,False\n2,Cy,-3.25,52,True\n",
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "trailing separator in rows": CLEAN.replace("e\n", "e,\n"),
    "header case and spaces": CLEAN.replace("name,income", " NAME ,Income"),
    "spaces": CLEAN.replace(",", ", ").replace("Ann", '"Ann"'),
    "upper-case booleans": CLEAN.replace("True", "TRUE").replace("False", "false"),
    "thousands": CLEAN.replace("1200.5", '"1,200.5"'),
    "thousands points": SEMICOLONS.replace("1200,5", "1.200,5"),
    "thousands spaces": SEMICOLONS.replace("1200,5", "1\u202f200,5"),
    "currency": CLEAN.replace("1200.5", '"$1,200.50"').replace("-3.25", "($3.25)"),
    "minus sign": CLEAN.replace("-", "−"),
    "NA": CLEAN.replace(",,", ",NA,"),
    "totals": CLEAN + "Total,1197.25,128,\n",
    "remark": CLEAN + "\nSource: the loan book\n",
}


def day(text):
    return pd.Timestamp(text)


def typed_frame():
    return pd.DataFrame(
        {
            "rate": np.array([0.1, 0.2, np.nan], dtype="float32"),
            "count": pd.array([1, None, 3], dtype="Int64"),
            "flag": [True, False, True],
            "size": pd.Categorical(["low", "high", "low"], ["low", "mid", "high"], ordered=True),
            "word": ["NA", " x", "03/04/2026"],
            "day": pd.to_datetime(["2026-03-04", None, "2026-03-06"]).as_unit("us"),
        }
    )
