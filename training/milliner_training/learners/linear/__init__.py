"""Linear, logistic and softmax regression."""
