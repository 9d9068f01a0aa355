"""Draws explanation.png. Run it in this folder.

The data is that of Efron, Hastie, Johnstone and Tibshirani (2004), which comes with scikit-learn.
"""

import matplotlib.pyplot as plt
from sklearn.datasets import load_diabetes

import nltfast as nlt
from nltfast import plot

X, y = load_diabetes(return_X_y=True, as_frame=True, scaled=False)
blood = ["cholesterol", "ldl", "hdl", "ratio", "triglycerides", "glucose"]
X.columns = ["age", "sex", "bmi", "pressure", *blood]
model = nlt.fit_sparse(X, y.rename("progression"))

_, axes = plt.subplots(1, 3, figsize=(11, 3.6), width_ratios=[1.5, 1, 1], layout="constrained")
plot.explanation(model.explain(X), 0, ax=axes[0])
plot.effects(model, ["bmi", "triglycerides"], axes=axes[1:])
plt.savefig("explanation.png", dpi=90)
