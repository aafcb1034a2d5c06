"""The `stillyou` command. Most of a short command's time is its start, so this runs before anything is imported."""

import gc
import os


def main() -> None:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # numpy would start a thread for each core, and they spin
    gc.set_threshold(100_000)  # imports make many objects and no garbage
    from stillyou import cli

    gc.freeze()
    cli.main()


if __name__ == "__main__":
    main()
