"""The model frame: a formula's variables, learnt from the training rows and then frozen."""
