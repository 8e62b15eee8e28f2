from shmtrace.cli import main

main()
