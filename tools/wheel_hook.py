"""Hatch's build hook, which has Numba compile the kernels into the wheel. If that fails, the wheel is pure Python."""

import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class CompileKernels(BuildHookInterface):
    def initialize(self, version, build_data):
        self.folder = tempfile.mkdtemp()
        if version == "editable":  # The sources of an editable install will change, so it compiles on first use.
            return
        self.app.display_info("jitree: compiling the kernels into the wheel")
        # Numba's settings could put bounds checks, or this machine's quirks, into code that is meant for everyone.
        environment = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA_")}
        command = [sys.executable, "-m", "jitree.deploy.precompile", self.folder]
        done = subprocess.run(command, cwd=self.root, env=environment, capture_output=True, text=True, errors="replace")
        if done.returncode:
            self.app.display_warning(
                f"{done.stderr}\njitree: the kernels did not compile, so this wheel has none. "
                "Each will compile on its first use."
            )
            return
        build_data["force_include"][self.folder] = "jitree/kernels/compiled"
        # The compiled files call only the C library, so the wheel is for one platform but any Python.
        platform = sysconfig.get_platform().replace("-", "_").replace(".", "_")
        build_data.update(pure_python=False, tag=f"py3-none-{platform}")

    def finalize(self, version, build_data, artifact_path):
        shutil.rmtree(self.folder)
