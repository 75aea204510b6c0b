"""Files as tables."""

from batten.data.files.file import File, read

__all__ = ["File", "read"]
