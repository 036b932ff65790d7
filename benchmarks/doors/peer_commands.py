"""What a team would write in place of a command. Runs in a peer's environment: COMMAND NAME."""

import sys


def with_onnxruntime(name: str) -> None:
    import polars as pl
    from by_hand import ByHand

    model = ByHand(f"{name}.onnx", threads=0)
    outputs = model.from_tensors(model.tensors_of(pl.read_csv(f"{name}.csv")))
    answers = pl.DataFrame(outputs["probabilities"])
    answers.with_columns(prediction=pl.Series(outputs["prediction"].tolist())).write_csv("out.csv")


def one_answer(name: str) -> None:
    import json
    from pathlib import Path

    from by_hand import ByHand

    ByHand(f"{name}.onnx", threads=0).from_dicts(json.loads(Path(f"{name}.json").read_bytes()))


globals()[sys.argv[1]](*sys.argv[2:])
