"""The progress bar."""

import threading

from tqdm import tqdm


class Bar(tqdm):  # type: ignore[type-arg]
    """tqdm without its side effects on the process, which even a hidden bar has.

    It would leave a thread running, and its default lock makes a later call of
    ``multiprocessing.set_start_method`` fail.
    """

    monitor_interval = 0


Bar.set_lock(threading.RLock())
