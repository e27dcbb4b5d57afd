"""The llama.cpp server's own process: `python -m ... GGUF FOLDER SLOTS TOKENS`. It ends when stdin does."""

import os
import shutil
import sys
import threading

import xllamacpp

_MOST_THREADS = 8  # Beyond this, small models wait on memory and on each other.


def _exit_with_parent(folder: str) -> None:
    sys.stdin.read()
    shutil.rmtree(folder, ignore_errors=True)
    os._exit(0)


def serve(weights: str, folder: str, slots: str, tokens_each: str) -> None:
    """Serve a GGUF file on a socket in `folder`, until stdin ends."""
    watcher = threading.Thread(target=_exit_with_parent, args=(folder,), daemon=True)
    watcher.start()
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else (os.cpu_count() or 2) // 2
    params = xllamacpp.CommonParams()
    params.model.path = weights
    params.hostnames = [f"{folder}/llama.sock"]  # In a private folder: no port for others to reach.
    params.n_ctx = int(slots) * int(tokens_each)
    params.n_parallel = int(slots)
    params.kv_unified = False
    params.slot_save_path = f"{folder}/"
    params.cache_ram_mib = (
        0  # Prefixes are reused from the slots and the saved states; this second cache grows to gigabytes.
    )
    params.cpuparams.n_threads = params.cpuparams_batch.n_threads = max(1, min(cores, _MOST_THREADS))
    params.ui = False
    params.verbosity = 1
    server = xllamacpp.Server(params)
    print("ready", server.listening_address, flush=True)
    watcher.join()


if __name__ == "__main__":
    serve(*sys.argv[1:])
