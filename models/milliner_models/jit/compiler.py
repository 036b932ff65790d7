"""The program of a compiler process, which `parallel` starts. Any error ends it."""

import gc
import pkgutil
import sys
from multiprocessing.connection import Connection

from milliner_models.jit.building import build
from milliner_models.jit.parallel import CompileJob


def main(connection: Connection) -> None:
    gc.disable()
    while True:
        job: CompileJob = connection.recv()
        kernel = pkgutil.resolve_name(job.kernel)
        if kernel.entry != job.entry:
            raise SystemExit(f"The sources of {job.kernel} have changed since they were imported.")
        connection.send(build(kernel.compile_for, job.signatures, job.files))


if __name__ == "__main__":
    main(Connection(int(sys.argv[1])))
