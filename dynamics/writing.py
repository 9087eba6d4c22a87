"""Writes a file whole or not at all."""

import os
import threading
from contextlib import suppress
from pathlib import Path


def write(path: Path, contents: bytes) -> None:
    draft = path.with_name(f".{os.getpid()}.{threading.get_ident()}.draft")
    try:
        draft.write_bytes(contents)
        draft.replace(path)
    except OSError as error:
        raise ValueError(f"Cannot write {path}: {error.strerror}; choose another place.") from None
    finally:
        with suppress(OSError):
            draft.unlink()
