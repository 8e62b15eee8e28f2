import os
from pathlib import Path

PUBLIC_TRACES = Path(os.environ.get("SHMTRACE_TEST_TRACES", Path(__file__).parents[3] / "shared" / "traces"))

collect_ignore = [] if PUBLIC_TRACES.is_dir() else ["test_public_traces.py"]
