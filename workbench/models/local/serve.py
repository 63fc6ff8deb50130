"""The program that runs llama.cpp's server. It imports nothing of ours, and starts quickly.

It reads its options as one line of JSON, answers with its address, and ends when its standard
input closes, which happens however the parent ends.
"""

import json
import os
import sys
import threading


def _end_with_parent() -> None:
    sys.stdin.read()
    os._exit(0)


def main() -> None:
    options = json.loads(sys.stdin.readline())
    parent = threading.Thread(target=_end_with_parent)
    parent.start()
    answer = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)

    import xllamacpp

    params = xllamacpp.CommonParams()
    params.model.path = options["file"]
    params.hostnames = ["127.0.0.1"]
    params.port = 0
    params.api_keys = [options["key"]]
    params.ui = False
    params.endpoint_slots = False
    params.warmup = False
    params.verbosity = 1
    params.n_ctx = options["context"]
    params.n_parallel = 1
    params.cache_prompt = True
    # Prompts of other kinds come between a goal's rounds; this keeps each one's prefix.
    params.cache_ram_mib = 2048
    params.cpuparams.n_threads = params.cpuparams_batch.n_threads = options["threads"]
    kinds = xllamacpp.ggml_backend_dev_type
    if not any(
        d["type"] == kinds.GGML_BACKEND_DEVICE_TYPE_GPU for d in xllamacpp.get_device_info()
    ):
        # On a CPU it makes writing three times slower once the context is long.
        params.flash_attn_type = xllamacpp.llama_flash_attn_type.LLAMA_FLASH_ATTN_TYPE_DISABLED
    server = xllamacpp.Server(params)
    answer.write(f"{server.listening_address}\n")
    answer.flush()
    parent.join()


if __name__ == "__main__":
    try:
        main()
    except Exception as error:
        sys.stderr.write(f"{error}\n")
        sys.stderr.flush()
        os._exit(1)
