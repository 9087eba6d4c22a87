"""The options that say where many runs are done."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from dynamics.cli.options import option

_CONNECTING_SECONDS = 5


@dataclass(frozen=True)
class Place:
    threads: Annotated[int | None, option("The threads to use (default: all cores).", "N")] = None
    device: Annotated[str, option("cpu (default) or cuda.", "NAME")] = "cpu"
    scheduler: Annotated[str | None, option("A Dask scheduler whose workers do the runs.", "ADDRESS")] = None
    checkpoint: Annotated[Path | None, option("Keep finished parts here, and resume from them.", "FOLDER")] = None

    @contextmanager
    def opened(self) -> Iterator[dict[str, Any]]:
        """The library's options, with the scheduler connected meanwhile."""
        options = {"threads": self.threads, "device": self.device, "checkpoint": self.checkpoint}
        if self.scheduler is None:
            yield options
            return
        try:
            from distributed import Client

            client = Client(self.scheduler, timeout=_CONNECTING_SECONDS, set_as_default=False)
        except ImportError:
            raise ValueError("--scheduler needs Dask; install it with: pip install distributed") from None
        except OSError:
            raise ValueError(f"No Dask scheduler answers at {self.scheduler}; check the address.") from None
        with client:
            if not client.nthreads():
                raise ValueError(f"The scheduler at {self.scheduler} has no workers; start some with: dask worker")
            yield options | {"executor": client}
