"""The tests of the Python package. They run in the peers' Python, on `build/python`."""

import os
import subprocess
import sys
import textwrap

import pytest

os.environ["JAX_PLATFORMS"] = "cpu"


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    os.environ["SLUICE_CACHE_DIR"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(autouse=True)
def compiler_never_crashes(monkeypatch):
    """A crash arrives as an `Error`, so it would pass for a refusal or end in a fallback."""
    from sluice._commands import TOOLS

    crashes, run = [], subprocess.run

    def watched(command, *args, **settings):
        done = run(command, *args, **settings)
        if done.returncode < 0 and str(command[0]) == str(TOOLS / "sluice"):
            crashes.append(f"signal {-done.returncode}: {command}\n{settings.get('input')!r:.5000}")
        return done

    monkeypatch.setattr(subprocess, "run", watched)
    yield
    assert not crashes, crashes[0]


@pytest.fixture
def compiles(monkeypatch):
    """The graphs that are new to this process, as they come."""
    from sluice import _compiler

    seen, load = [], _compiler.load_image
    monkeypatch.setattr(_compiler, "load_image", lambda *args: seen.append(args) or load(*args))
    return seen


@pytest.fixture
def python(tmp_path):
    """Starts a script in a process of its own, whose cache is empty at first."""

    class Python:
        cache = tmp_path / f"kernels-{os.geteuid()}"

        def start(self, script, **variables):
            return subprocess.Popen(
                [sys.executable, "-c", textwrap.dedent(script)],
                env=os.environ | {"SLUICE_CACHE_DIR": str(tmp_path)} | variables,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
            )

        def finish(self, process):
            try:
                output = process.communicate(timeout=300)[0]
            finally:
                process.kill()
            assert process.returncode == 0, output
            return output.strip()

        def __call__(self, script, **variables):
            return self.finish(self.start(script, **variables))

    return Python()
