"""A logistic regression at one party, on the tables of examples/wdbc."""

import csv

import entente
import numpy as np
from sklearn.linear_model import SGDClassifier
from sklearn.metrics import accuracy_score, log_loss
from sklearn.model_selection import train_test_split

CLASSES = ["benign", "malignant"]

party = entente.connect(initial_weights={"coef": np.zeros((1, 30)), "intercept": np.zeros(1)})
with open(party.data, newline="") as file:
    _, *rows = csv.reader(file)
# Every party must scale alike, so the features are ratios to typical values that the job gives.
features = np.array([row[2:] for row in rows], float) / party.config["typical"] - 1
x, test_x, y, test_y = train_test_split(features, [row[1] for row in rows], test_size=0.2, random_state=0)

for task in party:
    rate = party.config["lr"] * task.lr_factor
    model = SGDClassifier("log_loss", learning_rate="constant", eta0=rate, max_iter=5, tol=None, random_state=task.seed)
    coef, intercept = task.weights["coef"].astype(float), task.weights["intercept"].astype(float)
    if task.kind == "train":
        model.fit(x, y, coef_init=coef, intercept_init=intercept)
        loss = log_loss(y, model.predict_proba(x), labels=CLASSES)
        task.reply(weights={"coef": model.coef_, "intercept": model.intercept_}, rows=len(y), loss=loss)
    else:
        model.coef_, model.intercept_, model.classes_ = coef, intercept, np.array(CLASSES)
        loss = log_loss(test_y, model.predict_proba(test_x), labels=CLASSES)
        task.reply(rows=len(test_y), loss=loss, measures={"accuracy": accuracy_score(test_y, model.predict(test_x))})
