from stillyou.cli import main

main()
