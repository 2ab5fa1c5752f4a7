"""Usage: logistic.py JOB_JSON TEST TRAIN...

Prints the test AUC of one logistic regression on all training rows, with the job's features: standardised numbers with a
flag for each gap, and one-hot categories.
"""

import json
import sys

import pandas
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler


def main(job: str, test_path: str, *train_paths: str) -> None:
    with open(job, encoding="utf-8") as file:
        dataset = json.load(file)["dataset"]
    features, label = dataset["features"], dataset["label"]
    train = pandas.concat(map(pandas.read_csv, train_paths))
    test = pandas.read_csv(test_path)
    numbers = make_pipeline(SimpleImputer(add_indicator=True), StandardScaler())
    inputs = make_column_transformer(
        (numbers, make_column_selector(dtype_include="number")),
        remainder=OneHotEncoder(handle_unknown="ignore"),
    )
    model = make_pipeline(inputs, LogisticRegression(max_iter=1000)).fit(train[features], train[label])
    print(roc_auc_score(test[label], model.predict_proba(test[features])[:, 1]))


if __name__ == "__main__":
    main(*sys.argv[1:])
