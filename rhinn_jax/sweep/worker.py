"""A process that trains on one CPU core: a workload and then jobs in, outcomes out, as pickles."""

import os
import pickle
import queue
import sys
import threading
from typing import Any


def _listen(inbox: queue.SimpleQueue[Any]) -> None:
    """Pass messages on. The input closes when the parent ends, even by `kill -9`, and so do we."""
    try:
        while True:
            inbox.put(pickle.load(sys.stdin.buffer))
    finally:
        os._exit(0)


def main() -> None:
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # whatever a library prints must not get among the replies
    inbox: queue.SimpleQueue[Any] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(inbox,), daemon=True).start()
    workload = inbox.get()
    while True:
        pickle.dump(workload.train(inbox.get()), replies)
        replies.flush()


if __name__ == "__main__":
    main()
