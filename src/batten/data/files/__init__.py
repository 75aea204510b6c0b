"""Files as tables. A format gives cells; what they spell is decided once for the whole file."""

from batten.data.files.file import File
from batten.data.files.formats import read

__all__ = ["File", "read"]
