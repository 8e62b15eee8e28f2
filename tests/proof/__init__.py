import os

SEEDS = int(os.environ.get("SHMTRACE_TEST_SEEDS", "12"))  # how hard the tests that pair and damage try
