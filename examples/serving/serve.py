"""Scores a file with a run's exported model, without Entente. It needs numpy and onnxruntime.

    python examples/serving/serve.py RUN_FOLDER DATA [--model best|last_1|ema|...]

DATA is a comma-separated UTF-8 file with ISO 8601 dates for a table model, and an .npy or .npz file for an array model.
The predictions go to standard output as CSV.
Everything about the model comes from train_result.json and the files that it names.
"""

import argparse
import csv
import datetime
import json
import math
import os
import sys
import unicodedata
from pathlib import Path

import numpy as np

# The runtime reports to Microsoft unless this is set before it loads.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import onnxruntime

BATCH_ROWS = 1024


def read_json(path):
    return json.loads(path.read_text(encoding="utf-8"))


def warn(text):
    print(f"warning: {text}", file=sys.stderr)


def key_of(text):
    return " ".join(unicodedata.normalize("NFKC", text).replace("\u200b", " ").lower().split())


def number_of(key, preprocessing):
    if key in preprocessing["missing_texts"]:
        return math.nan
    if key in ("false", "true"):
        return float(key == "true")
    if preprocessing["decimal"] == "comma":
        key = key.translate(str.maketrans(",.", ".,"))
    value = float(key)
    if not math.isfinite(value):
        raise ValueError(key)
    return math.nan if value in preprocessing["missing_numbers"] else value


def days_of(key, preprocessing):
    if key in preprocessing["missing_texts"]:
        return math.nan
    moment = datetime.datetime.fromisoformat(key.upper())
    return moment.replace(tzinfo=moment.tzinfo or datetime.UTC).timestamp() / 86400


def column_values(cells, column, preprocessing):
    """One column as the model takes it."""
    read = {"number": number_of, "date": days_of}.get(column["kind"])
    if read:
        return np.array([read(key_of(cell), preprocessing) for cell in cells], dtype=np.float64)
    if column["kind"] == "number_text":
        return np.array(cells, dtype=object)
    known = {*map(key_of, [*column["categories"], *column.get("recode", {})]), *preprocessing["missing_texts"]}
    unseen = sorted({cell for cell in cells if key_of(cell) not in known})
    if unseen:
        warn(f"The model takes unseen categories under {column['name']!r} as empty: {unseen[:5]}.")
    return np.array(cells, dtype=object)


def table_inputs(path, preprocessing, ports):
    with open(path, newline="", encoding="utf-8-sig") as file:
        header, *rows = [row for row in csv.reader(file) if any(cell.strip() for cell in row)] or [[]]
    for i, row in enumerate(rows, 1):
        if len(row) != len(header):
            sys.exit(f"{path}: row {i} has {len(row)} cells, but the header has {len(header)}.")
    names = [key_of(name) for name in header]
    # A column without categories gives the model nothing.
    columns = [column for column in preprocessing["columns"] if column.get("categories") != []]
    values = []
    for column in columns:
        if names.count(key_of(column["name"])) != 1:
            sys.exit(f"The first line of {path} must name the column {column['name']!r} once, between commas.")
        place = names.index(key_of(column["name"]))
        try:
            values.append(column_values([row[place] for row in rows], column, preprocessing))
        except ValueError as error:
            sys.exit(f"{path}: a cell under {column['name']!r} is no plain {column['kind']}: {error}")
    if "input" in columns[0]:
        return {column["input"]: own for column, own in zip(columns, values, strict=True)}
    if any(column["kind"] != "number" for column in columns):
        sys.exit("This run's files take categories one-hot. Write one that takes text with `entente export`.")
    return {ports[0]["name"]: np.stack(values, axis=1).astype(np.float32)}


def array_inputs(path, preprocessing, ports):
    row_shape = ports[0]["shape"][1:]
    x = np.load(path)
    if not isinstance(x, np.ndarray):
        x = x[preprocessing["array"]]
    is_bytes = x.dtype == np.uint8
    if is_bytes != (preprocessing["values"] == "bytes"):
        sys.exit(f"{path} holds {x.dtype}, but the model was trained on {preprocessing['values']}.")
    looks_last = is_bytes and x.ndim == 4 and x.shape[3] <= 4 < x.shape[1]
    if preprocessing["channels"] == "last" or (preprocessing["channels"] == "detect" and looks_last):
        x = np.moveaxis(x, -1, 1)
    given, taken = ([size for size in shape if size > 1] for shape in (x.shape[1:], row_shape))
    # Reshaping rows whose axes are in another order would scramble them.
    if math.prod(given) != math.prod(taken) or (given != taken and sorted(given) == sorted(taken)):
        sys.exit(f"The rows of {path} are {list(x.shape[1:])}, but the model takes {row_shape}.")
    return {ports[0]["name"]: x.reshape(len(x), *row_shape).astype(np.float32)}


def outcome(scores, config, labels):
    """One row's result and score, as `entente predict` has them."""
    meaning = config["outputs"][0]["meaning"]
    if meaning == "values":
        value = scores.item() if scores.size == 1 else json.dumps(scores.ravel().tolist())
        return value, value
    if scores.ndim > 1:
        sys.exit("This example gives one class for each row, but the model gives one for each place in a row.")
    if config["task"] == "binary":
        positive = config["classes"].index(config["positive_class"])
        score = scores[0 if meaning == "positive_probability" else positive]
        # The file's output `predicted` makes the same decision.
        is_positive = score > np.float32(config.get("threshold", 0.5))
        return labels[str(positive if is_positive else 1 - positive)], score
    likeliest = int(scores.argmax())
    return labels[str(likeliest)], scores[likeliest]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("run", type=Path)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", help="a key under models in train_result.json; by default its default_model")
    args = parser.parse_args()

    manifest = read_json(args.run / "train_result.json")
    key = args.model or manifest.get("default_model", "last_1")
    entry = manifest["models"].get(key)
    if entry is None:
        sys.exit(f"The run has no model {key!r}. It has: {', '.join(manifest['models']) or 'none yet'}.")
    if entry["export"] != "ready":
        sys.exit(f"The export of round {entry['round']} is {entry['export']}. {entry.get('export_reason', 'Try again.')}")
    config = read_json(args.run / entry["inference_config"])
    labels = read_json(args.run / manifest["label_dict"])
    session = onnxruntime.InferenceSession(str(args.run / entry["onnx"]), providers=["CPUExecutionProvider"])
    for warning in config["warnings"]:
        warn(warning)
    if manifest["status"] != "completed":
        warn(f"The run's status is {manifest['status']}. This is its model of round {entry['round']}.")

    preprocessing = config["preprocessing"]
    read = {"table": table_inputs, "array": array_inputs}.get(preprocessing["dataset"])
    if read is None:
        sys.exit(f"This example reads tables and arrays, not {preprocessing['dataset']!r}.")
    inputs = read(args.data, preprocessing, config["inputs"])

    out = csv.writer(sys.stdout, lineterminator="\n")
    out.writerow(["row", "predict_result", "predict_score"])
    for start in range(0, min(map(len, inputs.values())), BATCH_ROWS):
        batch = {name: values[start : start + BATCH_ROWS] for name, values in inputs.items()}
        [scores] = session.run([config["outputs"][0]["name"]], batch)
        out.writerows([row, *outcome(own, config, labels)] for row, own in enumerate(scores, start + 1))


if __name__ == "__main__":
    main()
