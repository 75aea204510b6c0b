"""R's formula language: grammar, term algebra and the allowed functions."""
