"""Fits models to made-up rows. Writes their default exports, the rows in three formats, and the answers."""

import json
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from lightgbm import LGBMClassifier
from onnxmltools import convert_lightgbm, convert_xgboost
from onnxmltools.convert.common.data_types import FloatTensorType
from skl2onnx import to_onnx
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from xgboost import XGBClassifier

COUNT = 600
random = np.random.default_rng(1)
rows = pd.DataFrame(
    {
        "age": random.integers(18, 80, COUNT).astype(np.float32),
        "income": np.where(random.random(COUNT) < 0.1, np.nan, random.normal(50, 15, COUNT)).astype(
            np.float32
        ),
        "tenure": random.integers(0, 12, COUNT).astype(np.float32),
        "plan": pd.Series(random.choice(["basic", "pro", "NA", "02134"], COUNT), dtype=object),
    }
)
risk = rows.age / 20 - rows.income.fillna(30) / 15 + (rows.plan == "pro") + random.normal(0, 0.7, COUNT)
FEATURES = ["age", "income", "tenure"]
matrix = rows[FEATURES].to_numpy()
declared = [("input", FloatTensorType([None, len(FEATURES)]))]

steps = make_column_transformer(
    (make_pipeline(SimpleImputer(), StandardScaler()), FEATURES), (OneHotEncoder(), ["plan"])
)
pipeline = make_pipeline(steps, LogisticRegression()).fit(rows, np.where(risk > 0, "churn", "stay"))
lightgbm = LGBMClassifier(verbose=-1, n_jobs=1).fit(matrix, np.digitize(risk, [-1, 0.5]))
xgboost = XGBClassifier(n_jobs=1).fit(matrix, (risk > 0).astype(int))

# As pandas reads a CSV: doubles, integers, and categories that pass through an imputer together.
wide = rows.fillna(30).astype({"age": np.float64, "income": np.float64, "tenure": np.int64})
wide["region"] = pd.Series(random.choice(["EU", "APAC", ""], COUNT), dtype=object)
imputed = make_pipeline(SimpleImputer(missing_values="", strategy="most_frequent"), OneHotEncoder())
wide_steps = make_column_transformer(
    (StandardScaler(), ["age", "income"]),
    (OneHotEncoder(), ["tenure"]),
    (imputed, ["plan", "region"]),
)
doubles = make_pipeline(wide_steps, LogisticRegression()).fit(wide, (risk > 0).astype(int))
Path("wide.json").write_text(json.dumps(wide.to_dict("records")))

expected = {}
for name, model, graph, inputs in [
    ("pipeline", pipeline, to_onnx(pipeline, rows[:1]), rows),
    ("doubles", doubles, to_onnx(doubles, wide[:1]), wide),
    ("lightgbm", lightgbm, convert_lightgbm(lightgbm, initial_types=declared), matrix),
    ("xgboost", xgboost, convert_xgboost(xgboost, initial_types=declared), matrix),
]:
    Path(f"{name}.onnx").write_bytes(graph.SerializeToString())
    expected[name] = model.predict_proba(inputs).tolist()
Path("expected.json").write_text(json.dumps(expected))

shuffled = rows[["tenure", "plan", "income", "age"]]
shuffled.to_csv("rows.csv")
Path("rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in shuffled.to_dict("records")))
table = pa.Table.from_pandas(shuffled).append_column(
    "id", pa.array([Decimal(2**64 + n) for n in range(COUNT)], pa.decimal128(38, 0))
)
pq.write_table(table, "rows.parquet", compression="zstd", row_group_size=250)

vectors = {"x": [[1.5, None], [3.0, 4.0]], "price": [Decimal("-1.25"), None], "zip": [2134, 10001]}
pq.write_table(pa.table(vectors), "vectors.parquet")
