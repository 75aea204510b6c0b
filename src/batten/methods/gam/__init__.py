"""`lm`, `glm` and `gam`: fits by penalised likelihood."""
