"""What users have registered in this process, for the processes that work for it to repeat."""

from collections.abc import Callable

REGISTRATIONS: dict[tuple[type, str], Callable[[], None]] = {}  # by base class and name
