from switchmaze_bench.cli import main

main()
