import os
from pathlib import Path

import lit.formats

tests = Path(__file__).parent
config.name = "Sluice"
config.test_format = lit.formats.ShTest()
config.suffixes = [".mlir", ".test"]
config.excludes = ["compatibility", "e2e", "python", "simulator", "unit"]
config.test_source_root = str(tests)
config.environment["PATH"] = os.pathsep.join([*config.tool_folders, os.environ["PATH"]])
if Path(config.plugin).is_file():
    config.available_features.add("plugin")
config.substitutions.append(("%plugin", config.plugin))
config.substitutions.append(("%examples", str(tests.parent / "examples")))
config.substitutions.append(("%near_miss", f"sed -f {tests}/near-miss.sed"))
