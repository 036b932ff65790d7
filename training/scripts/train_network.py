"""Fits a small network to the bundled penguins, evaluates it, and exports ONNX and JSON."""

from importlib.resources import files

import numpy as np
import polars as pl

from milliner import nn

COLUMNS = ["bill_length_mm", "bill_depth_mm", "flipper_length_mm", "body_mass_g"]
TARGET = "species"

table = pl.read_csv((files("milliner") / "data/penguins.csv").read_bytes(), null_values="NA")
table = table.drop_nulls(COLUMNS).sample(fraction=1, shuffle=True, seed=0)
X = table[COLUMNS].to_numpy()
classes, y = np.unique(table[TARGET].to_list(), return_inverse=True)
train, validation, test = np.split(np.arange(len(y)), [len(y) * 6 // 10, len(y) * 8 // 10])

scaling = nn.Normalization()
scaling.adapt(X[train])
model = nn.Sequential(
    [
        scaling,
        nn.Dense(25, activation="relu", kernel_regularizer=nn.L2(0.01)),
        nn.Dense(15, activation="relu", kernel_regularizer=nn.L2(0.01)),
        nn.Dense(len(classes)),
    ]
)
model.compile(nn.Adam(0.01), loss=nn.SparseCategoricalCrossentropy(from_logits=True))
model.fit(
    X[train],
    y[train],
    epochs=200,
    validation_data=(X[validation], y[validation]),
    callbacks=[nn.EarlyStopping(patience=10)],
    verbose=0,
)
model.summary()
print(f"Test accuracy: {np.mean(model.predict(X[test]).argmax(axis=1) == y[test]):.1%}")

for path in ("network.onnx", "network.json"):
    model.export(path, columns=COLUMNS, classes=classes, target=TARGET)
    print(f"Wrote {path}")
