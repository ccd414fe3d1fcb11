"""keel train table with the defaults of LightGBM or CatBoost. It prints one JSON object.

The time runs from reading the training file to the saved model, so it leaves out Python's imports.
"""

import argparse
import gzip
import json
import re
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import catboost
import lightgbm
import pandas
from sklearn.metrics import log_loss, root_mean_squared_error

DATE = re.compile(r"\d{4}-\d\d-\d\d|\d\d?/\d\d?/\d\d|\d{8}T\d{6}")
DATE_PARTS = ["year", "month", "day", "day_of_week", "hour"]
# A column of words with more distinct values, as a share of its cells, is an id or free text.
MOST_DISTINCT = 0.9


def read(path: Path) -> pandas.DataFrame:
    with gzip.open(path, "rb") if path.suffix == ".gz" else path.open("rb") as file:
        separator = max(",;\t", key=file.readline().decode().count)
    return pandas.read_csv(
        path, sep=separator, keep_default_na=False, na_values=["", " ", "NA"], low_memory=False
    )


def date_columns(cells: pandas.Series) -> dict[str, pandas.Series]:
    times = pandas.to_datetime(cells, format="mixed", utc=True)
    seconds = (times - pandas.Timestamp(0, tz="UTC")).dt.total_seconds()
    return {"seconds": seconds} | {part: getattr(times.dt, part) for part in DATE_PARTS}


def features(rows: pandas.DataFrame, known: pandas.DataFrame) -> pandas.DataFrame:
    """The training rows, `known`, settle the kind of each column."""
    columns = []
    for name in known:
        present = known[name].dropna()
        if pandas.api.types.is_numeric_dtype(present):
            columns.append(rows[name])
        elif all(DATE.match(str(cell)) for cell in present):
            columns += date_columns(rows[name]).values()
        elif present.nunique() <= MOST_DISTINCT * len(present):
            # CatBoost takes no gap in a category. Both libraries match the values by name.
            columns.append(rows[name].fillna("").astype(str).astype("category"))
    return pandas.concat(columns, axis="columns", ignore_index=True)


def fit_lightgbm(
    rows: pandas.DataFrame, targets: pandas.Series, classifies: bool, threads: int, out: Path
) -> Any:  # noqa: ANN401
    kind = lightgbm.LGBMClassifier if classifies else lightgbm.LGBMRegressor
    model = kind(n_jobs=threads, verbose=-1).fit(rows, targets)
    model.booster_.save_model(out)
    return model


def fit_catboost(
    rows: pandas.DataFrame, targets: pandas.Series, classifies: bool, threads: int, out: Path
) -> Any:  # noqa: ANN401
    kind = catboost.CatBoostClassifier if classifies else catboost.CatBoostRegressor
    model = kind(thread_count=threads, verbose=False, allow_writing_files=False)
    model.fit(rows, targets, cat_features=list(rows.select_dtypes("category")))
    model.save_model(str(out))
    return model


LIBRARIES: dict[str, Callable[..., Any]] = {"lightgbm": fit_lightgbm, "catboost": fit_catboost}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", choices=LIBRARIES)
    for flag in "--data", "--test":
        parser.add_argument(flag, type=Path, required=True)
    parser.add_argument("--target", required=True)
    parser.add_argument("--task", choices=["classify", "regress"], required=True)
    parser.add_argument("--ignore", nargs="*", default=[])
    parser.add_argument("--threads", type=int, required=True)
    arguments = parser.parse_args()
    classifies = arguments.task == "classify"
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        known = read(arguments.data).drop(columns=arguments.ignore)
        targets = known.pop(arguments.target)
        model = LIBRARIES[arguments.library](
            features(known, known), targets, classifies, arguments.threads, Path(folder, "model")
        )
        seconds = time.perf_counter() - start
    test = read(arguments.test)
    rows, truth = features(test, known), test[arguments.target]
    if classifies:
        error = log_loss(truth, model.predict_proba(rows), labels=model.classes_)
    else:
        error = root_mean_squared_error(truth, model.predict(rows))
    print(json.dumps({"error": error, "seconds": seconds}))


if __name__ == "__main__":
    main()
