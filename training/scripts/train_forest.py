"""Fit a random forest to a table, score it, and export it. Copy this and make it yours.

python train_forest.py penguins.csv species OUT_FOLDER
"""

import sys
from pathlib import Path

import polars as pl
from sklearn.metrics import classification_report
from sklearn.model_selection import train_test_split

import milliner

data, target, folder = sys.argv[1:]

# Text columns and gaps need no preparation. Only a row with no answer is of no use.
table = pl.read_csv(data, null_values="NA", infer_schema_length=None).drop_nulls(target)
X, y = table.drop(target), table[target]
X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.2, random_state=0)

model = milliner.RandomForestClassifier(oob_score=True, random_state=0).fit(X_train, y_train)

print(f"Accuracy out of bag: {model.oob_score_:.3f}")
print(classification_report(y_test, model.predict(X_test)))
for share, name in sorted(zip(model.feature_importances_, X.columns, strict=True), reverse=True):
    print(f"{share:6.1%}  {name}")

Path(folder).mkdir(parents=True, exist_ok=True)
model.export(Path(folder, "model.onnx"))
model.export(Path(folder, "model.json"))
