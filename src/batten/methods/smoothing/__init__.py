"""What the smoothers share: their interface, their predictor and their fit."""
